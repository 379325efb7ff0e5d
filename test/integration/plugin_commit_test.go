package integration_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// asFlux are the flags with which plan removes the fields that a Kustomization would.
var asFlux = []string{"--server-side", "--force-conflicts", "--field-manager=" + lab.FluxManager}

// fleetRepo is a Git repository with a ClusterClass and its Clusters, which Flux's library applies.
// The class writes its variable motd to a file.
type fleetRepo struct {
	story
	owner    *lab.Management
	class    *lab.Class
	clusters map[string]*clusterv1.Cluster
	policy   *v1alpha1.RolloutPolicy
	// fences counts the calls of awaitCore.
	fences int32
}

// newFleetRepo applies a repository as a user, and waits for its clusters, which have one Machine and the label env=NAME.
func newFleetRepo(t *testing.T, owner *lab.Management, namespace string, versions []string, names ...string) *fleetRepo {
	r := &fleetRepo{story: storyOf(t, env.Cluster(namespace, names[0])), owner: owner, class: owner.NewClass(namespace, "standard"), clusters: map[string]*clusterv1.Cluster{}}
	r.must(env.EnsureNamespace(r.ctx, namespace))
	r.class.ControlPlane.Spec.Template.Spec.KubeadmConfigSpec.Files = []bootstrapv1.File{{Path: "/etc/issue", Content: "issue"}}
	spec := &r.class.ClusterClass.Spec
	spec.KubernetesVersions = versions
	spec.Variables = []clusterv1.ClusterClassVariable{textVariable("motd", "hello")}
	r.addPatch("motd", "", clusterv1.JSONPatch{Op: "add", Path: kubeadmPath + "/files/-", ValueFrom: &clusterv1.JSONPatchValue{Template: `{path: /etc/motd, content: "{{ .motd }}"}`}})
	for _, name := range names {
		r.clusters[name] = r.class.NewCluster(lab.TopologySpec{Name: name, Version: versions[0], Labels: map[string]string{"test": namespace, "env": name}})
	}
	r.reconcile()
	for _, name := range names {
		r.of(name).deleteAtEnd()
	}
	t.Cleanup(func() {
		ctx := context.WithoutCancel(r.ctx)
		r.must(env.DeleteClusters(ctx, namespace))
		if r.policy != nil {
			r.must(client.IgnoreNotFound(env.Client.Delete(ctx, r.policy)))
		}
	})
	for _, name := range names {
		r.of(name).settle()
	}
	return r
}

const kubeadmPath = "/spec/template/spec/kubeadmConfigSpec"

func jsonOf[Value string | bool | []string | map[string]map[string]bool](value Value) *apiextensionsv1.JSON {
	raw, _ := json.Marshal(value) // These types always encode.
	return &apiextensionsv1.JSON{Raw: raw}
}

func textVariable(name, byDefault string) clusterv1.ClusterClassVariable {
	schema := clusterv1.JSONSchemaProps{Type: "string", Default: jsonOf(byDefault)}
	return clusterv1.ClusterClassVariable{Name: name, Required: new(true), Schema: clusterv1.VariableSchema{OpenAPIV3Schema: schema}}
}

// addPatch has the class patch its control-plane template, where enabledIf is empty or yields true.
func (r *fleetRepo) addPatch(name, enabledIf string, patch clusterv1.JSONPatch) {
	template, spec := lab.TemplateRef(r.class.ControlPlane), &r.class.ClusterClass.Spec
	selector := clusterv1.PatchSelector{APIVersion: template.APIVersion, Kind: template.Kind, MatchResources: clusterv1.PatchSelectorMatch{ControlPlane: new(true)}}
	spec.Patches = append(spec.Patches, clusterv1.ClusterClassPatch{
		Name: name, EnabledIf: enabledIf, Definitions: []clusterv1.PatchDefinition{{Selector: selector, JSONPatches: []clusterv1.JSONPatch{patch}}},
	})
}

func (r *fleetRepo) setVariable(cluster, name string, value *apiextensionsv1.JSON) {
	topology := &r.clusters[cluster].Spec.Topology
	topology.Variables = slices.DeleteFunc(topology.Variables, func(v clusterv1.ClusterVariable) bool { return v.Name == name })
	topology.Variables = append(topology.Variables, clusterv1.ClusterVariable{Name: name, Value: *value})
}

// requireApproval adds a policy for one Cluster.
func (r *fleetRepo) requireApproval(cluster string) {
	r.policy = &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: r.cluster.Namespace}}
	r.policy.Spec.Start, r.policy.Spec.ClusterSelector.MatchLabels = v1alpha1.StartOnApproval, maps.Clone(r.clusters[cluster].Labels)
}

func (r *fleetRepo) of(cluster string) story {
	return storyOf(r.t, env.Cluster(r.cluster.Namespace, cluster))
}

func (r *fleetRepo) objects() []client.Object {
	objects := r.class.Objects()
	for _, name := range slices.Sorted(maps.Keys(r.clusters)) {
		objects = append(objects, r.clusters[name])
	}
	if r.policy != nil {
		objects = append(objects, r.policy)
	}
	for _, object := range objects {
		kind, err := env.Client.GroupVersionKindFor(object)
		r.must(err)
		object.GetObjectKind().SetGroupVersionKind(kind)
	}
	return objects
}

// apply has a Kustomization for the templates, and one for the rest, since core refuses a class whose templates are missing.
func (r *fleetRepo) apply() error {
	objects, templates := r.objects(), len(r.class.Templates())
	if _, err := r.owner.Kustomization("templates").Apply(r.ctx, objects[:templates]...); err != nil {
		return err
	}
	_, err := r.owner.Kustomization("fleet").Apply(r.ctx, objects[templates:]...)
	return err
}

// reconcile applies again after a failure, as Flux does: a Cluster is refused until core has seen its changed class.
func (r *fleetRepo) reconcile() {
	r.t.Helper()
	r.Eventually(func() string { return fmt.Sprint(r.apply()) }, "30s").Should(Equal(fmt.Sprint(nil)))
}

// plan runs the plugin on the whole repository, as the user who applies it.
func (r *fleetRepo) plan(flags ...string) pluginRun {
	r.t.Helper()
	return r.keelson(slices.Concat([]string{"plan", "-f", r.writeManifest(r.objects()...), "--kubeconfig=" + r.owner.Kubeconfig}, asFlux, flags)...)
}

// fate is what a commit does to one cluster. The zero value is nothing.
type fate struct {
	deletes, creates int
	// held is the reason of the hold that keeps those Machines as they are.
	held string
}

// fates are by Cluster.
type fates map[string]fate

var replaced = fate{deletes: 1, creates: 1}

func heldBy(reason string) fate { return fate{deletes: 1, creates: 1, held: reason} }

// commit plans the repository as it is now, applies it, and holds the plan against what core and the controller do.
// The plan must also come to the wanted fates, and have the phrases. It is returned by Cluster.
func (r *fleetRepo) commit(what string, want fates, phrases ...string) map[string]printedOutcome {
	r.t.Helper()
	r.t.Log("commit: " + what)
	run := r.plan("-o", "json")
	r.Expect(run).To(exits(min(1, len(want)), phrases...), what)
	planned, histories := map[string]printedOutcome{}, map[string]func() lab.History{}
	for _, outcome := range decodeRun[printedPlan](r.story, run).ControlPlanes {
		planned[outcome.Cluster] = outcome
	}
	for name := range r.clusters {
		r.Expect(planned[name].fate()).To(Equal(want[name]), "%s: the plan for %s", what, name)
		histories[name] = r.of(name).record()
	}
	r.reconcile()
	r.awaitCore()
	for name, history := range histories {
		r.of(name).expectOutcome(what, planned[name], history)
	}
	return planned
}

// awaitCore returns once core has applied the stored class to each Cluster. Core does not report that, so this sets
// a timeout that replaces nothing, and waits for core to hand it down.
func (r *fleetRepo) awaitCore() {
	r.t.Helper()
	r.Eventually(func(g Gomega) {
		class := get(r.story, r.class.ClusterClass.Name, &clusterv1.ClusterClass{})
		g.Expect(class.Status.ObservedGeneration).To(Equal(class.Generation))
	}).Should(Succeed())
	r.fences++
	for name := range r.clusters {
		cluster := get(r.story, name, &clusterv1.Cluster{})
		r.change(cluster, func() { cluster.Spec.Topology.ControlPlane.Deletion.NodeDeletionTimeoutSeconds = new(r.fences) })
	}
	for name, cluster := range r.clusters {
		// Core hands nothing down while an upgrade has steps to come.
		r.Eventually(r.of(name).kcp).Should(Or(
			HaveField("Spec.MachineTemplate.Spec.Deletion.NodeDeletionTimeoutSeconds", HaveValue(Equal(r.fences))),
			And(HaveField("Spec.Version", Not(Equal(cluster.Spec.Topology.Version))), HaveField("Annotations", HaveKey(v1alpha1.PendingRevisionAnnotation)))))
	}
}

// expectOutcome waits until the controller holds the rollout or has finished it, and compares that with the plan.
func (s story) expectOutcome(what string, planned printedOutcome, history func() lab.History) {
	s.t.Helper()
	about := fmt.Sprintf("%s: Cluster %s", what, s.cluster.Name)
	revision, want := s.annotation(v1alpha1.AdmittedRevisionAnnotation), planned.fate()
	if want.held != "" {
		s.Eventually(s.condition(v1alpha1.RolloutHeldCondition), "1m").Should(HavePrefix("True/"+want.held), about)
		revision, want = s.annotation(v1alpha1.PendingRevisionAnnotation), fate{}
	} else {
		s.Eventually(func(g Gomega) {
			g.Expect(len(history().Deleted)).To(BeNumerically(">=", want.deletes))
			g.Expect(s.cluster.Settled(s.ctx)).To(Succeed())
		}).Should(Succeed(), about)
	}
	done := history()
	s.Expect(fate{deletes: len(done.Deleted), creates: len(done.Created)}).To(Equal(want), about)
	for i, machine := range planned.Deletes[:min(want.deletes, len(planned.Deletes))] {
		s.Expect(done.Deleted[i]).To(Equal(machine.Name), about)
	}
	if planned.Revision != "" && (len(planned.Steps) == 0 || planned.Held.Reason != "") {
		s.Expect(revision()).To(Equal(planned.Revision), about)
	}
}

// refused makes an edit, and expects plan to exit 2 and the API server or core to turn the edit down for the same cause.
// It then takes the edit back.
func (r *fleetRepo) refused(what, cause string, edit func()) {
	r.t.Helper()
	r.t.Log("commit: " + what)
	saved := map[client.Object][]byte{}
	for _, object := range r.objects() {
		text, err := json.Marshal(object)
		r.must(err)
		saved[object] = text
	}
	edit()
	r.Expect(r.plan()).To(exits(2, cause), what)
	r.Eventually(func() string {
		if err := r.apply(); err != nil {
			return err.Error()
		}
		var failures []string
		for name := range r.clusters {
			failures = append(failures, conditions.GetMessage(get(r.story, name, &clusterv1.Cluster{}), clusterv1.ClusterTopologyReconciledCondition))
		}
		return strings.Join(failures, "\n")
	}, "1m").Should(ContainSubstring(cause), what)
	for object, text := range saved {
		reflect.ValueOf(object).Elem().SetZero()
		r.must(json.Unmarshal(text, object))
	}
	r.reconcile()
	r.awaitCore()
}
