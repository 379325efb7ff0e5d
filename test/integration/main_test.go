// Package integration_test runs the real manager against a real API server and Cluster API, on simulated machines.
// Tests that restart or swap the manager do not call t.Parallel.
package integration_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// restraint is how long a wrong step gets to show itself. The controller takes a right one within a second.
const restraint = 4 * time.Second

var env *lab.Lab

var controller = flag.String("controller", "", "the manager to start with: released shows that a test of a fault fails on the last release")

func TestMain(m *testing.M) {
	flag.Parse()
	SetDefaultEventuallyTimeout(3 * time.Minute)
	SetDefaultEventuallyPollingInterval(500 * time.Millisecond)
	SetDefaultConsistentlyDuration(restraint)
	SetDefaultConsistentlyPollingInterval(500 * time.Millisecond)
	os.Exit(lab.Main(m, lab.Options{Nodes: lab.Simulated, Controller: cmp.Or(lab.Controller(*controller), lab.Keelson)}, &env))
}

type kcp = controlplanev1.KubeadmControlPlane

// story is one test's view of a cluster. Its methods fail the test instead of returning errors.
type story struct {
	*WithT
	t       *testing.T
	ctx     context.Context
	cluster *lab.Cluster
}

func storyOf(t *testing.T, cluster *lab.Cluster) story {
	return story{WithT: NewWithT(t), t: t, ctx: t.Context(), cluster: cluster}
}

// newCluster creates a cluster in a namespace of its own name, and deletes it when the test ends. It does not wait.
// The Cluster is labelled test=NAME, for a policy to select.
func newCluster(t *testing.T, spec lab.ClusterSpec) story {
	t.Helper()
	spec.Namespace = cmp.Or(spec.Namespace, spec.Name)
	if spec.Labels == nil {
		spec.Labels = map[string]string{"test": spec.Namespace}
	}
	cluster, err := env.CreateCluster(t.Context(), spec)
	s := storyOf(t, cluster)
	s.must(err)
	s.deleteAtEnd()
	return s
}

func (s story) deleteAtEnd() {
	s.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
		defer cancel()
		if s.t.Failed() {
			out, _ := env.Kubectl(ctx, "get", "events", "-n", s.cluster.Namespace, "--field-selector=source=keelson")
			s.t.Logf("at the failure: %v\n%s", s.cluster.Settled(ctx), out)
			return
		}
		if err := s.cluster.Delete(ctx); err != nil {
			s.t.Error(err)
		}
	})
}

func (s story) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s story) settle() {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.ctx, 4*time.Minute)
	defer cancel()
	s.must(s.cluster.WaitSettled(ctx))
}

func (s story) kcp() *kcp {
	s.t.Helper()
	current, err := s.cluster.KCP(s.ctx)
	s.must(err)
	return current
}

func (s story) patch(mutate func(*kcp)) {
	s.t.Helper()
	s.must(s.cluster.Patch(s.ctx, mutate))
}

// change sends what mutate does to an object as a merge patch.
func (s story) change(object client.Object, mutate func()) {
	s.t.Helper()
	before, _ := object.DeepCopyObject().(client.Object)
	mutate()
	s.must(env.Client.Patch(s.ctx, object, client.MergeFrom(before)))
}

// annotate sets an annotation on the control plane. An empty value removes it.
func (s story) annotate(key, value string) {
	s.t.Helper()
	s.patch(func(k *kcp) {
		if metav1.SetMetaDataAnnotation(&k.ObjectMeta, key, value); value == "" {
			delete(k.Annotations, key)
		}
	})
}

func (s story) annotation(key string) func() string {
	return func() string { return s.kcp().Annotations[key] }
}

// condition returns "STATUS/REASON: MESSAGE" of a condition that describes the control plane's latest generation.
func (s story) condition(conditionType string) func() string {
	return func() string {
		current := s.kcp()
		c := conditions.Get(current, conditionType)
		if c == nil || c.ObservedGeneration != current.Generation {
			return ""
		}
		return fmt.Sprintf("%s/%s: %s", c.Status, c.Reason, c.Message)
	}
}

func (s story) awaitHeld(reason string) {
	s.t.Helper()
	s.Eventually(s.condition(v1alpha1.RolloutHeldCondition)).Should(HavePrefix("True/" + reason))
}

func (s story) machines() []clusterv1.Machine {
	s.t.Helper()
	machines, err := s.cluster.Machines(s.ctx)
	s.must(err)
	return machines
}

func (s story) names() []string {
	s.t.Helper()
	return lab.Names(s.machines())
}

// get reads an object of the cluster's namespace.
func get[T client.Object](s story, name string, object T) T {
	s.t.Helper()
	s.must(env.Client.Get(s.ctx, client.ObjectKey{Namespace: s.cluster.Namespace, Name: name}, object))
	return object
}

func (s story) machine(name string) *clusterv1.Machine { return get(s, name, &clusterv1.Machine{}) }

func (s story) config(name string) *bootstrapv1.KubeadmConfig {
	return get(s, name, &bootstrapv1.KubeadmConfig{})
}

func (s story) infraMachine(name string) *unstructured.Unstructured {
	object := env.NewMachineTemplate("", "")
	object.SetKind(strings.TrimSuffix(object.GetKind(), "Template"))
	return get(s, name, object)
}

// inWorkload reads a kube-system object of the workload cluster.
func inWorkload[T client.Object](s story, name string, object T) T {
	s.t.Helper()
	s.must(s.workload().Get(s.ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: name}, object))
	return object
}

func (s story) workload() client.Client {
	s.t.Helper()
	workload, err := s.cluster.WorkloadClient(s.ctx)
	s.must(err)
	return workload
}

func (s story) kubeadmConfig() lab.KubeadmConfig {
	s.t.Helper()
	config, err := s.cluster.KubeadmConfig(s.ctx)
	s.must(err)
	return config
}

// record returns a function that gives what has happened to the Machines since this call.
func (s story) record() func() lab.History {
	s.t.Helper()
	recorder, err := s.cluster.Record(s.ctx)
	s.must(err)
	return func() lab.History {
		history, err := recorder.History(s.ctx)
		s.must(err)
		return history
	}
}

func (s story) expectUntouched(history func() lab.History) {
	s.t.Helper()
	s.Consistently(history).Should(And(HaveField("Created", BeEmpty()), HaveField("Deleted", BeEmpty())))
}

// awaitReplaced waits until exactly these Machines have been replaced, and the rest of the control plane is ready.
func (s story) awaitReplaced(history func() lab.History, names ...string) lab.History {
	s.t.Helper()
	s.Eventually(func(g Gomega) {
		g.Expect(history().Deleted).To(ConsistOf(names))
		g.Expect(history().Created).To(HaveLen(len(names)))
		current := s.kcp()
		g.Expect(current.Status.Replicas).To(Equal(current.Spec.Replicas))
		g.Expect(current.Status.ReadyReplicas).To(Equal(current.Spec.Replicas))
		g.Expect(s.machines()).To(HaveEach(HaveField("Status.Phase", "Running")))
	}).Should(Succeed())
	return history()
}

func (s story) checkHealth() {
	s.t.Helper()
	_, err := s.cluster.AddMachineHealthCheck(s.ctx)
	s.must(err)
}

// events returns the control plane's events as "REASON: MESSAGE", oldest first.
func (s story) events() []string {
	s.t.Helper()
	var list corev1.EventList
	s.must(env.Client.List(s.ctx, &list, client.InNamespace(s.cluster.Namespace), client.MatchingFields{"source": "keelson", "involvedObject.name": s.kcp().Name}))
	var lines []string
	for _, event := range list.Items {
		lines = append(lines, event.Reason+": "+event.Message)
	}
	return lines
}

// addPolicy creates a policy for the Clusters labelled with this one's namespace.
func (s story) addPolicy(spec v1alpha1.RolloutPolicySpec) *v1alpha1.RolloutPolicy {
	s.t.Helper()
	spec.ClusterSelector.MatchLabels = map[string]string{"test": s.cluster.Namespace}
	object := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: s.cluster.Namespace}, Spec: spec}
	s.must(env.Client.Create(s.ctx, object))
	s.t.Cleanup(func() { s.must(client.IgnoreNotFound(env.Client.Delete(context.WithoutCancel(s.ctx), object))) })
	return object
}

// vipPath is outside the manifests, so that any word will do for its content.
const vipPath = "/etc/kubernetes/kube-vip.yaml"

func withFile(content string) func(*kcp) {
	return func(k *kcp) { k.Spec.KubeadmConfigSpec.Files = []bootstrapv1.File{{Path: vipPath, Content: content}} }
}

// files returns the content of each Machine's only file.
func (s story) files() (contents []string) {
	s.t.Helper()
	for _, name := range s.names() {
		config := &bootstrapv1.KubeadmConfig{}
		err := env.Client.Get(s.ctx, client.ObjectKey{Namespace: s.cluster.Namespace, Name: name}, config)
		if s.must(client.IgnoreNotFound(err)); err != nil {
			contents = append(contents, "of a Machine that is all but gone")
			continue
		}
		contents = append(contents, config.Spec.Files[0].Content)
	}
	return contents
}

const blockingHook = clusterv1.PreTerminateDeleteHookAnnotationPrefix + "/test"

// block keeps Machines from finishing their deletion, until unblock.
func (s story) block(names ...string) {
	s.t.Helper()
	for _, name := range names {
		machine := s.machine(name)
		s.change(machine, func() { machine.Annotations[blockingHook] = "" })
	}
}

func (s story) unblock(names ...string) {
	s.t.Helper()
	for _, name := range names {
		machine := s.machine(name)
		s.change(machine, func() { delete(machine.Annotations, blockingHook) })
	}
}

// awaitDeleting waits until a Machine other than those named waits for its pre-terminate hooks.
func (s story) awaitDeleting(except ...string) (name string) {
	s.t.Helper()
	s.Eventually(func() string {
		for _, m := range s.machines() {
			if conditions.GetReason(&m, clusterv1.MachineDeletingCondition) == clusterv1.MachineDeletingWaitingForPreTerminateHookReason && !slices.Contains(except, m.Name) {
				name = m.Name
			}
		}
		return name
	}).ShouldNot(BeEmpty())
	return name
}

// withoutCgo is the environment in which a build shares the lab's cache, even when the race detector has cgo on.
func withoutCgo() []string { return append(os.Environ(), "CGO_ENABLED=0") }
