package observe

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/blang/semver/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// defaultValidityDays is how long kubeadm makes certificates last unless it is told otherwise.
const defaultValidityDays = 365

// compareWithSpec reads the spec's revision and the stored ones, which is what the planner chooses the admitted revision by.
func (o *Observer) compareWithSpec(ctx context.Context, reader client.Reader, state *State) {
	s := &state.Observation
	var noTemplate string
	state.Template, noTemplate = o.template(ctx, state, state.KCP.Spec.MachineTemplate.Spec.InfrastructureRef)
	state.Spec = revision.Of(state.KCP).WithTemplate(state.Template)
	s.Spec = summarize(state.Spec, noTemplate)

	var err error
	if o.WithoutSecrets {
		state.History = historyFromMachines(state)
	} else if state.History, err = revision.Load(ctx, reader, state.KCP, state.decode); err != nil {
		// With no witness, the record is neither followed nor corrected.
		s.Incomparable = state.cannotRead(ctx, "The revision Secrets", err)
		s.History, s.Spec.Unbuildable = []string{s.Record.Admitted}, cmp.Or(s.Spec.Unbuildable, s.Incomparable)
		state.historyUnread = s.Incomparable
	}
	for _, stored := range state.History {
		if stored.Damage == nil {
			s.History = append(s.History, stored.Name)
		}
	}

	state.Outdated = map[string][]string{}
	for i, m := range state.Machines {
		state.Outdated[m.Name] = state.compare(ctx, state.Spec, m)
		if s.Machines[i].MatchesSpec = len(state.Outdated[m.Name]) == 0; m.Revision() == "" {
			s.Machines[i].Recovered = revision.Recover(state.KCP, m).Name
		}
	}
}

// compareWithAdmitted loads the revisions that the planner picks as admitted and as its fallback.
func (o *Observer) compareWithAdmitted(ctx context.Context, state *State) {
	s := &state.Observation
	state.Admitted, s.Admitted = o.revisionFrom(ctx, state, s.AdmittedSource())
	if source, ok := s.FallbackSource(); ok {
		state.Fallback, s.Fallback = o.revisionFrom(ctx, state, source)
	}
	pending := state.Admitted.Name != state.Spec.Name
	for i, m := range state.Machines {
		if s.Machines[i].MatchesAdmitted = s.Machines[i].MatchesSpec; pending {
			s.Machines[i].MatchesAdmitted = len(state.compare(ctx, state.Admitted, m)) == 0
		}
	}
	if pending {
		from := state.Admitted
		if s.FromClusterClass && revision.SameTemplateContent(from, state.Spec) {
			from.InfrastructureRef = state.Spec.InfrastructureRef
		}
		s.Changes = revision.Changes(from, state.Spec)
		s.ChangesOnlyVersion = state.Spec.AtVersion(state.Admitted.Version).Name == state.Admitted.Name
	}

	state.Effective = state.Admitted.Into(state.KCP)
	if state.Admitted.Version != state.Spec.Version {
		// The spec's dns settings may need the version that still waits.
		metav1.SetMetaDataAnnotation(&state.Effective.ObjectMeta, controlplanev1.SkipCoreDNSAnnotation, "")
	}
}

// compare says how a Machine falls short of a revision. One that cannot be compared neither passes for current nor is replaced.
func (s *State) compare(ctx context.Context, r revision.Revision, m revision.Machine) []string {
	twin := s.History.ClonedFromTwin(s.Cluster, m, r)
	if twin {
		m = m.AsIfClonedFrom(r)
	}
	differences, err := s.differences(ctx, r, m, twin)
	if err != nil {
		s.Observation.Incomparable = s.cannotRead(ctx, "How Machine "+m.Name+" differs from revision "+r.Name, err)
		return []string{s.Observation.Incomparable}
	}
	return differences
}

// revisionFrom returns the spec's revision, or a Machine's: the stored one, or else what the Machine itself shows.
func (o *Observer) revisionFrom(ctx context.Context, state *State, source int) (revision.Revision, plan.Revision) {
	s := &state.Observation
	if source == plan.FromSpec {
		return state.Spec, s.Spec
	}
	m := state.Machines[source]
	stored, found := state.History.Find(m.Revision())
	r, damage := stored.Revision, ""
	if !found || stored.Damage != nil {
		// Recover fills from the spec whatever the Machine does not show, which would let a held change through.
		s.Unmanageable = cmp.Or(s.Unmanageable, state.details[source].unread)
		r = revision.Recover(state.KCP, m)
		// The name is kept, so that Machines built for a repair count as equal to the others.
		if r.Name = cmp.Or(m.Revision(), r.Name); m.Revision() != "" && m.Revision() == s.Record.Admitted {
			damage = cmp.Or(state.historyUnread, describeDamage(state.KCP, r.Name, stored.Damage))
		}
	}
	template, noTemplate := o.template(ctx, state, r.InfrastructureRef)
	r = r.WithTemplate(template)
	summary := summarize(r, noTemplate)
	summary.Damage, summary.Unbuildable = damage, cmp.Or(summary.Unbuildable, state.historyUnread)
	return r, summary
}

func describeDamage(kcp *controlplanev1.KubeadmControlPlane, name string, damage error) string {
	problem := "is missing"
	if damage != nil {
		problem = damage.Error()
	}
	return fmt.Sprintf("Secret %s, which holds the admitted revision, %s: restore it, or remove the %s annotation to have it rebuilt from the newest Machine",
		revision.SecretName(kcp.Name, name), problem, v1alpha1.AdmittedRevisionAnnotation)
}

// summarize gives the planner's view of a revision. noTemplate matters only if the revision has no copy of its template.
func summarize(r revision.Revision, noTemplate string) plan.Revision {
	kind := r.InfrastructureRef.GroupKind()
	kind.Kind = strings.TrimSuffix(kind.Kind, clusterv1.TemplateSuffix)
	summary := plan.Revision{
		Name: r.Name, InfrastructureKind: kind.String(), EtcdTag: r.KubeadmConfigSpec.ClusterConfiguration.Etcd.Local.ImageTag,
		CertificateValidity: days(cmp.Or(r.KubeadmConfigSpec.ClusterConfiguration.CertificateValidityPeriodDays, defaultValidityDays)),
	}
	var err error
	summary.Version, err = semver.ParseTolerant(r.Version)
	switch {
	case err != nil:
		summary.Unbuildable = fmt.Sprintf("%q is not a version: correct spec.version", r.Version)
	case r.Template == nil:
		summary.Unbuildable = noTemplate
	}
	return summary
}

// Revision returns the spec's, the admitted or the fallback revision by name.
func (s *State) Revision(name string) revision.Revision {
	switch name {
	case s.Spec.Name:
		return s.Spec
	case s.Admitted.Name:
		return s.Admitted
	}
	return s.Fallback
}
