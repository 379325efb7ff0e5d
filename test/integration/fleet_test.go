package integration_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// fileGate is a readiness gate that the test withholds from Machines with a bad file.
const fileGate = "FileAccepted"

// class is a ClusterClass and its clusters, which share a namespace.
type class struct {
	story
	name       string
	definition *lab.Class
	clusters   []story
}

// newClass makes a class with one cluster for each replica count.
func newClass(t *testing.T, name string, versions []string, replicas ...int32) *class {
	c := &class{story: storyOf(t, env.Cluster(name, name)), name: name}
	c.definition = env.NewClass(name, name)
	c.definition.ClusterClass.Spec.KubernetesVersions = versions
	c.definition.ClusterClass.Spec.ControlPlane.ReadinessGates = []clusterv1.MachineReadinessGate{{ConditionType: fileGate}}
	c.setTemplates("old", "100ms")
	c.must(c.definition.Create(c.ctx))
	c.grantGates()

	for i, n := range replicas {
		cluster, err := c.definition.CreateCluster(c.ctx, lab.TopologySpec{
			Name: fmt.Sprintf("%s-%d", name, i), Version: versions[0], Replicas: n, Labels: map[string]string{"test": name},
		})
		c.must(err)
		c.clusters = append(c.clusters, storyOf(t, cluster))
		c.clusters[i].deleteAtEnd()
	}
	t.Cleanup(func() {
		// All at once, before each is waited for.
		c.must(env.DeleteClusters(context.Background(), name))
	})
	c.each(story.settle)
	return c
}

func (c *class) each(do func(story)) {
	c.t.Helper()
	for _, s := range c.clusters {
		do(s)
	}
}

var bootTimeField = []string{"spec", "backend", "inMemory", "vm", "provisioning", "startupDuration"}

// setTemplates names each template after its content. A machine's boot time stands in for an image.
func (c *class) setTemplates(file, bootTime string) {
	controlPlane, machine := c.definition.ControlPlane, c.definition.Machine
	controlPlane.Name = file
	controlPlane.Spec.Template.Spec.KubeadmConfigSpec.Files = []bootstrapv1.File{{Path: vipPath, Content: file}}
	machine.SetName(bootTime)
	c.must(unstructured.SetNestedField(machine.Object, bootTime, append([]string{"spec", "template"}, bootTimeField...)...))
}

func (s story) bootTime(machine string) string {
	value, _, err := unstructured.NestedString(s.infraMachine(machine).Object, bootTimeField...)
	s.must(err)
	return value
}

func (c *class) ship(file, bootTime string) {
	c.setTemplates(file, bootTime)
	c.must(c.definition.Update(c.ctx))
}

func (s story) upgradeTopology(version string) {
	cluster := get(s, s.cluster.Name, &clusterv1.Cluster{})
	s.change(cluster, func() { cluster.Spec.Topology.Version = version })
}

// watchMachines calls see, in order, with every change to the class's Machines until the test ends.
func (c *class) watchMachines(see func(watch.EventType, *clusterv1.Machine)) {
	changes, err := env.Client.Watch(c.ctx, &clusterv1.MachineList{}, client.InNamespace(c.name))
	c.must(err)
	go func() {
		for event := range changes.ResultChan() {
			if machine, ok := event.Object.(*clusterv1.Machine); ok {
				see(event.Type, machine)
			}
		}
	}()
}

func (c *class) grantGates() {
	c.watchMachines(func(_ watch.EventType, machine *clusterv1.Machine) {
		config := &bootstrapv1.KubeadmConfig{}
		if !machine.Status.NodeRef.IsDefined() || conditions.Has(machine, fileGate) ||
			env.Client.Get(c.ctx, client.ObjectKeyFromObject(machine), config) != nil || config.Spec.Files[0].Content == "bad" {
			return
		}
		conditions.Set(machine, metav1.Condition{Type: fileGate, Status: metav1.ConditionTrue, Reason: fileGate})
		// After a conflict, the newer Machine comes by on the watch.
		_ = env.Client.Status().Update(c.ctx, machine)
	})
}

// countMixed returns the most clusters that have had Machines of two versions at once.
func (c *class) countMixed() *atomic.Int32 {
	var most atomic.Int32
	versions := map[string]map[string]string{}
	c.watchMachines(func(kind watch.EventType, machine *clusterv1.Machine) {
		cluster := machine.Spec.ClusterName
		if versions[cluster] == nil {
			versions[cluster] = map[string]string{}
		}
		if versions[cluster][machine.Name] = machine.Spec.Version; kind == watch.Deleted {
			delete(versions[cluster], machine.Name)
		}
		var mixed int32
		for _, byMachine := range versions {
			if len(slices.Compact(slices.Sorted(maps.Values(byMachine)))) > 1 {
				mixed++
			}
		}
		most.Store(max(most.Load(), mixed))
	})
	return &most
}

func (c *class) recordAll() map[string]func() lab.History {
	histories := map[string]func() lab.History{}
	c.each(func(s story) { histories[s.cluster.Name] = s.record() })
	return histories
}

// TestFleet is not parallel, because it restarts the manager in the middle of the fleet's upgrade.
func TestFleet(t *testing.T) {
	c := newClass(t, "fleet", []string{"v1.33.4", "v1.34.3"}, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1)
	object := c.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartWithVersionChange, MaxConcurrent: new(int32(3))})
	counts := func() []int32 {
		counted := get(c.story, c.name, &v1alpha1.RolloutPolicy{}).Status
		return []int32{counted.Current, counted.Held, counted.Rolling, counted.Stalled}
	}

	t.Log("a new file and a new machine template replace nothing")
	first, histories := c.clusters[0], c.recordAll()
	oldTemplate := first.kcp().Spec.MachineTemplate.Spec.InfrastructureRef.Name
	c.ship("new", "101ms")
	c.each(func(s story) {
		s.Eventually(s.condition(v1alpha1.RolloutHeldCondition)).Should(And(HavePrefix("True/AwaitingVersionChange"), ContainSubstring(vipPath), ContainSubstring("infrastructureRef")))
	})
	c.Eventually(counts).Should(Equal([]int32{0, 10, 0, 0}))
	c.Eventually(func() error {
		return env.Client.Get(c.ctx, client.ObjectKey{Namespace: c.name, Name: oldTemplate}, env.NewMachineTemplate("", ""))
	}).Should(Satisfy(apierrors.IsNotFound))
	c.each(func(s story) { s.Expect(histories[s.cluster.Name]().Events).To(BeEmpty()) })

	t.Log("a repair has the old file and the old template, though that is gone")
	first.checkHealth()
	repaired := first.remediate(first.names()[0])
	c.Expect(first.files()).To(HaveEach("old"))
	c.Expect(first.bootTime(repaired)).To(Equal("100ms"))
	c.Expect(first.infraMachine(repaired).GetAnnotations()).To(HaveKeyWithValue(clusterv1.TemplateClonedFromNameAnnotation, oldTemplate))

	t.Log("a version bump rolls each once, three at a time")
	old, mostMixed := map[string][]string{}, c.countMixed()
	c.each(func(s story) {
		old[s.cluster.Name] = s.names()
		s.block(s.names()...)
	})
	histories = c.recordAll()
	c.each(func(s story) { s.upgradeTopology("v1.34.3") })
	c.Eventually(counts).Should(Equal([]int32{0, 7, 3, 0}))
	c.must(env.RestartController(c.ctx))
	c.each(func(s story) { s.unblock(old[s.cluster.Name]...) })
	c.each(func(s story) {
		s.awaitReplaced(histories[s.cluster.Name], old[s.cluster.Name]...)
		s.Expect(s.files()).To(HaveEach("new"))
		s.Expect(s.bootTime(s.names()[0])).To(Equal("101ms"))
	})
	c.Expect(mostMixed.Load()).To(BeEquivalentTo(3))
	c.Eventually(counts).Should(Equal([]int32{10, 0, 0, 0}))

	t.Log("a bad file stalls one and halts the rest")
	c.change(object, func() {
		object.Spec.Start, object.Spec.MaxConcurrent, object.Spec.ProgressDeadline = v1alpha1.StartImmediately, new(int32(1)), "10s"
	})
	histories = c.recordAll()
	c.ship("bad", "101ms")
	c.Eventually(counts).Should(Equal([]int32{0, 9, 0, 1}))
	var stalled story
	c.each(func(s story) {
		if conditions.IsTrue(s.kcp(), v1alpha1.RolloutStalledCondition) {
			stalled = s
		} else {
			s.awaitHeld(v1alpha1.FleetHaltedReason)
		}
	})
	broken := histories[stalled.cluster.Name]().Created
	c.Expect(broken).To(HaveLen(1))
	c.Eventually(stalled.condition(v1alpha1.RolloutStalledCondition)).Should(And(ContainSubstring(broken[0]), ContainSubstring(fileGate)))

	t.Log("reverting it heals that one and replaces nothing in the others")
	c.ship("new", "101ms")
	c.Eventually(counts).Should(Equal([]int32{10, 0, 0, 0}))
	stalled.awaitReplaced(histories[stalled.cluster.Name], broken...)
	delete(histories, stalled.cluster.Name)
	for name, history := range histories {
		c.Expect(history().Events).To(BeEmpty(), name)
	}
}

//keelson:core
func TestBudgetGivesOneSlotToTwoThatAskAtOnce(t *testing.T) {
	t.Parallel()
	pair := []story{newCluster(t, lab.ClusterSpec{Name: "a", Namespace: "budget"}), newCluster(t, lab.ClusterSpec{Name: "b", Namespace: "budget"})}
	s := pair[0]
	object := s.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval, MaxConcurrent: new(int32(1))})
	for _, s := range pair {
		s.settle()
		s.block(s.names()...)
		s.patch(withFile("new"))
		s.awaitHeld(v1alpha1.AwaitingApprovalReason)
	}
	s.change(object, func() { object.Spec.Start = v1alpha1.StartImmediately })
	machines := func() int { return len(pair[0].names()) + len(pair[1].names()) }
	s.Eventually(machines).Should(Equal(3))
	s.Consistently(machines).Should(Equal(3))
	for _, s := range pair {
		s.unblock(s.names()[0])
	}
	for _, s := range pair {
		s.settle()
	}
}

func TestChainedUpgradeGoesThroughEachMinor(t *testing.T) {
	t.Parallel()
	s := newClass(t, "chain", []string{"v1.32.3", "v1.33.4", "v1.34.3"}, 1).clusters[0]
	history := s.record()
	s.Expect(env.Kubectl(s.ctx, "patch", "cluster", s.cluster.Name, "-n", "chain", "--type=merge", "-p", `{"spec":{"topology":{"version":"v1.34.3"}}}`)).
		To(And(ContainSubstring("replaces 1 control-plane Machine"), ContainSubstring("starts now")))
	s.Eventually(func() []clusterv1.StatusVersion { return s.kcp().Status.Versions }).Should(Equal([]clusterv1.StatusVersion{{Version: "v1.34.3", Replicas: 1}}))
	var steps []string
	for _, event := range history().Events {
		steps = append(steps, string(event.Change)+" "+event.Version)
	}
	s.Expect(steps).To(Equal([]string{"created v1.33.4", "deleting v1.32.3", "gone v1.32.3", "created v1.34.3", "deleting v1.33.4", "gone v1.33.4"}))
}
