package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/rules/components"
	"github.com/keelson/keelson/internal/rules/files"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
)

// judgePending says why the Machines of a pending revision, or a new cluster's first, would not come up, if that is known.
func (o *Observer) judgePending(state *State) {
	o.judgeFirstMachine(state)
	s := &state.Observation
	if o.Versions == nil || s.Spec.Name == s.Admitted.Name {
		return
	}
	facts := versionfacts.Annotated(state.Cluster, state.KCP)
	for _, m := range state.Machines {
		for _, joined := range versionfacts.AppendJoined(nil, m.Machine, m.Config) {
			// A Machine vouches only for the content that it has booted with.
			joined.Secrets = state.secretContent(state.Secrets.Stale(m))
			facts.Machines = append(facts.Machines, joined)
		}
	}
	admitted := components.Spec{Config: &state.Admitted.KubeadmConfigSpec, Version: s.Admitted.Version}
	pending := components.Spec{Config: &state.Spec.KubeadmConfigSpec, Version: s.Spec.Version, Secrets: state.secretContent(nil)}
	refusals := slices.DeleteFunc(components.JudgeEdit(admitted, pending, facts), func(f components.Finding) bool {
		return !f.Refused || (f.InitOnly() && s.Initialized())
	})
	if len(refusals) > 0 {
		s.Spec.Refused = refusals[0].String()
	}
	if len(refusals) > 1 {
		s.Spec.Refused += fmt.Sprintf("; and %s", plan.Count(len(refusals)-1, "further fault"))
	}
}

// secretContent gives what the referenced Secrets hold now, but for some.
func (s *State) secretContent(except []keptsecret.Reference) files.SecretContent {
	return func(source bootstrapv1.SecretFileSource) []byte {
		if reference := (keptsecret.Reference{Secret: source.Name, Key: source.Key}); !slices.Contains(except, reference) {
			return s.Secrets.Content(reference)
		}
		return nil
	}
}

// alignUsable aligns a workload's kubeadm-config, except for dns settings to which CoreDNS cannot be moved.
// A joining node pulls the image that they name.
func (s *State) alignUsable(ctx context.Context, w *Workload, configMap *corev1.ConfigMap) {
	w.KubeadmConfig, w.ConfigProblem = s.align(configMap)
	movesDNS := slices.ContainsFunc(w.KubeadmConfig.Drift, func(field string) bool { return strings.HasPrefix(field, "dns.") })
	pinned := s.Effective.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS.ImageTag != ""
	w.DNSWithheld = movesDNS && pinned && upstream.RehearseCoreDNS(ctx, w.Client, s.Effective) != nil
	if !w.DNSWithheld {
		return
	}
	without := *s
	without.Effective = s.Effective.DeepCopy()
	metav1.SetMetaDataAnnotation(&without.Effective.ObjectMeta, controlplanev1.SkipCoreDNSAnnotation, "")
	w.KubeadmConfig, w.ConfigProblem = without.align(configMap)
}

// judgeFirstMachine keeps a new cluster from being built of a spec that is known not to come up. Admission only warns
// of such a spec if it seems to be moved or restored, since the overrides on its Cluster may have yet to arrive.
func (o *Observer) judgeFirstMachine(state *State) {
	s := &state.Observation
	if o.Versions == nil || len(s.Machines) > 0 || s.Initialized() || s.Admitted.Unbuildable != "" {
		return
	}
	spec := components.Spec{Config: &state.Admitted.KubeadmConfigSpec, Version: s.Admitted.Version, Secrets: state.secretContent(nil)}
	found := components.JudgeNew(spec, versionfacts.Annotated(state.Cluster, state.KCP))
	if refusals := components.Refusals(found); len(refusals) > 0 {
		s.Admitted.Unbuildable = refusals[0].String()
		return
	}
	gates := spec.Config.ClusterConfiguration.FeatureGates
	allowed := versionfacts.AllowedGates(state.KCP.Annotations, state.Cluster.Annotations)
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		verdict := versions.JudgeGate(name, gates[name], versions.MinorOf(spec.Version))
		if verdict.Refused && !slices.Contains(allowed, name) {
			s.Admitted.Unbuildable = fmt.Sprintf("%s (to accept it unchecked, list it in the annotation %s)",
				verdict.Message, v1alpha1.AllowFeatureGatesAnnotation)
			return
		}
	}
}
