package integration_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/runtime/cel"
	. "github.com/onsi/gomega"
	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	luajson "layeh.com/gopher-json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// Flux's verdicts.
const (
	fluxCurrent    = "Current"
	fluxInProgress = "InProgress"
	fluxFailed     = "Failed"
)

func (s story) readShipped(file string, into any) {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(env.RepoDir(), "config", "gitops", file))
	s.must(err)
	s.must(yaml.Unmarshal(text, into))
}

// fluxHealth runs the shipped expressions with Flux's own evaluator.
func (s story) fluxHealth(object client.Object) string {
	s.t.Helper()
	var kustomization struct {
		Spec struct{ HealthCheckExprs []kustomize.CustomHealthCheck }
	}
	s.readShipped("flux.yaml", &kustomization)
	kind, err := env.Client.GroupVersionKindFor(object)
	s.must(err)
	checks := kustomization.Spec.HealthCheckExprs
	i := slices.IndexFunc(checks, func(c kustomize.CustomHealthCheck) bool {
		return c.APIVersion == kind.GroupVersion().String() && c.Kind == kind.Kind
	})
	s.Expect(i).NotTo(Equal(-1), "there is no check for %s", kind)
	evaluator, err := cel.NewStatusEvaluator(&checks[i].HealthCheckExpressions)
	s.must(err)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	s.must(err)
	result, err := evaluator.Evaluate(s.ctx, &unstructured.Unstructured{Object: content})
	s.must(err)
	return result.Status.String()
}

// argoHealth runs the shipped script in Argo CD's interpreter, with only Lua's base library, and returns "STATUS: MESSAGE".
func (s story) argoHealth(object client.Object) string {
	s.t.Helper()
	var config corev1.ConfigMap
	s.readShipped("argocd-cm.yaml", &config)
	kind, err := env.Client.GroupVersionKindFor(object)
	s.must(err)
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	s.must(state.CallByParam(lua.P{Fn: state.NewFunction(lua.OpenBase), Protect: true}, lua.LString(lua.BaseLibName)))
	text, err := json.Marshal(object)
	s.must(err)
	value, err := luajson.Decode(state, text)
	s.must(err)
	state.SetGlobal("obj", value)
	s.must(state.DoString(config.Data["resource.customizations.health."+kind.Group+"_"+kind.Kind]))
	health := state.Get(-1)
	return state.GetField(health, "status").String() + ": " + state.GetField(health, "message").String()
}

// health returns "FLUX ARGO: MESSAGE" for an object.
func (s story) health(object client.Object) string {
	s.t.Helper()
	return s.fluxHealth(object) + " " + s.argoHealth(object)
}

func (r *repository) expectHealth(controlPlane, cluster OmegaMatcher) {
	r.t.Helper()
	r.Eventually(func() string { return r.health(r.kcp()) }).Should(controlPlane)
	r.Eventually(func() string { return r.health(r.stored()) }).Should(cluster)
}

func TestHealthChecksAndReleasesUnderFlux(t *testing.T) {
	fromGit(t, "git-health", func(r *repository) {
		old, history := r.names(), r.record()
		healthy := HavePrefix(fluxCurrent + " Healthy")
		r.expectHealth(healthy, healthy)
		fresh, freshCluster := r.kcp(), r.stored()
		fresh.Status, freshCluster.Status = kcp{}.Status, r.manifest.Status
		r.Expect([]string{r.argoHealth(fresh), r.argoHealth(freshCluster)}).To(HaveEach(HavePrefix("Progressing")))

		r.t.Log("a held change is not promoted, from the moment that it is applied")
		policy := r.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
		if r.class != nil {
			relabelled := `{"metadata":{"labels":{"test":"other"}},"spec":{"topology":{"version":"` + lab.NewVersion + `"}}}`
			r.Expect(r.kubectl("patch", "cluster", r.name, "--dry-run=server", "--type=merge", "-p", relabelled)).To(saying("starts now"))
		}
		r.setVersion(lab.NewVersion)
		r.Expect(r.reconcile()).To(ContainElement(ContainSubstring("held (AwaitingApproval)")))
		r.Consistently(func() string {
			if r.class != nil {
				return r.health(r.stored())
			}
			return r.health(r.kcp())
		}, restraint, "50ms").Should(MatchRegexp(`^InProgress (Progressing|Suspended)`))
		r.expectHealth(And(HavePrefix(fluxInProgress+" Suspended"), ContainSubstring("RolloutPolicy "+r.name+" waits")), HavePrefix(fluxInProgress+" Suspended"))

		r.block(old...)
		r.releasesAreAnnounced(policy)

		r.t.Log("the plugin's approval outlasts a reconcile, and the rollout is not promoted either")
		r.change(policy, func() { policy.Spec.Windows = neverOpen })
		pending := r.annotation(v1alpha1.PendingRevisionAnnotation)()
		r.kubectl("annotate", "kubeadmcontrolplane", r.kcp().Name, v1alpha1.ApprovedRevisionAnnotation+"="+pending)
		r.Expect(r.keelson("approve", r.name, "--yes")).To(exits(0))
		r.reconcile()
		r.Expect(r.kcp().Annotations).To(HaveKeyWithValue(v1alpha1.ApprovedRevisionAnnotation, pending))
		r.awaitHeld(v1alpha1.OutsideWindowReason)
		r.Expect(env.Kustomization("policies").Apply(r.ctx, policyManifest(policy, func(spec *v1alpha1.RolloutPolicySpec) { spec.Windows = alwaysOpen }))).
			To(ContainElement(ContainSubstring("releases the held rollout")))
		r.awaitDeleting()
		rolling := HavePrefix(fluxInProgress + " Progressing")
		r.expectHealth(rolling, rolling)

		r.t.Log("a stalled one fails")
		r.change(policy, func() { policy.Spec.ProgressDeadline = "1s" })
		r.expectHealth(And(HavePrefix(fluxFailed+" Degraded"), ContainSubstring("progressDeadline")), rolling)

		r.unblock(old...)
		r.awaitReplaced(history, old...)
		r.expectHealth(healthy, healthy)
	})
}

var (
	neverOpen  = []v1alpha1.Window{{Schedule: "0 0 29 2 *", Duration: "1m"}}
	alwaysOpen = []v1alpha1.Window{{Schedule: "0 * * * *", Duration: "2h"}}
)

func policyManifest(stored *v1alpha1.RolloutPolicy, edit func(*v1alpha1.RolloutPolicySpec)) *v1alpha1.RolloutPolicy {
	manifest := &v1alpha1.RolloutPolicy{Spec: *stored.Spec.DeepCopy()}
	manifest.Name = stored.Name
	edit(&manifest.Spec)
	return manifest
}

// releasesAreAnnounced tries, as dry runs, each way to let a change past a policy that awaits its approval.
func (r *repository) releasesAreAnnounced(policy *v1alpha1.RolloutPolicy) {
	released := saying("Warning", "releases the held rollout of 1 cluster: "+r.name+"/"+r.name)
	silent := Not(ContainSubstring("Warning"))
	edit := func(spec string) (string, error) {
		return env.Kubectl(r.ctx, "patch", "rolloutpolicy", policy.Name, "--dry-run=server", "--type=merge", "-p", `{"spec":`+spec+`}`)
	}
	deletion := func() (string, error) {
		return env.Kubectl(r.ctx, "delete", "rolloutpolicy", policy.Name, "--dry-run=server")
	}
	relabel := func(label string) string {
		return r.kubectl("label", "cluster", r.name, "--dry-run=server", "--overwrite", label)
	}

	r.Eventually(deletion).Should(released)
	r.Expect(edit(`{"start":"Immediately"}`)).To(released)
	r.Expect(edit(`{"start":"WithVersionChange"}`)).To(released)
	r.Expect(edit(`{"start":"Immediately","windows":[{"schedule":"0 0 29 2 *","duration":"1m"}]}`)).To(released)
	r.Expect(edit(`{"clusterSelector":{"matchLabels":{"test":"other"}}}`)).To(released)
	r.Expect(edit(`{"maxConcurrent":5}`)).To(silent)
	r.Expect(relabel("test=other")).To(released)
	r.Expect(relabel("team=a")).To(silent)

	r.t.Log("nothing is released while a second policy holds it")
	second := policyManifest(policy, func(*v1alpha1.RolloutPolicySpec) {})
	second.Name += "-second"
	r.must(env.Client.Create(r.ctx, second))
	r.Expect(deletion()).To(silent)
	r.must(env.Client.Delete(r.ctx, second))
}
