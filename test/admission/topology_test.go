package admission_test

import (
	"net/http"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const topologyVersion = "spec.topology.version"

// chained lets core upgrade across several minors in one edit.
var chained = at("spec.kubernetesVersions", []string{"v1.32.3", "v1.33.4", "v1.34.3", "v1.35.0", "v1.36.0"})

// addClass makes a ClusterClass whose control plane template has this in its spec, and waits until core has seen it.
func (f *fixture) addClass(className string, controlPlane object, patches ...object) *unstructured.Unstructured {
	f.t.Helper()
	hub := *f
	hub.api = v1beta2
	ref := func(of resource) object {
		return object{"apiVersion": of.group + "/v1beta2", "kind": of.kind, "name": className}
	}
	infrastructure := resource{infrastructureGroup, "DevClusterTemplate"}
	hub.create(infrastructure, className, inTemplate(at("spec.backend.inMemory", object{}))).store()
	hub.newTemplate(className, inTemplate(controlPlane)).store()
	stored := hub.create(classes, className, at("metadata.annotations", nil),
		at("spec.infrastructure.templateRef", ref(infrastructure)), at("spec.controlPlane.templateRef", ref(templates)), merged(patches...)).store()

	f.Eventually(func(g Gomega) {
		class := &clusterv1.ClusterClass{}
		g.Expect(env.Client.Get(f.t.Context(), client.ObjectKeyFromObject(stored), class)).To(Succeed())
		g.Expect(meta.IsStatusConditionTrue(class.Status.Conditions, clusterv1.ClusterClassVariablesReadyCondition)).To(BeTrue())
	}).Should(Succeed())
	return stored
}

func (f *fixture) class(className string) object {
	if f.api == v1beta1 {
		return at("spec.topology.class", className)
	}
	return at("spec.topology.classRef.name", className)
}

// runningFromClass is like running, for a Cluster with a topology.
func (f *fixture) runningFromClass(v string, controlPlane object, classPatches ...object) {
	f.t.Helper()
	f.addClass("class", controlPlane, classPatches...)
	f.newCluster(f.class("class"), at(topologyVersion, v)).store()
	f.newControlPlane(version(v), controlPlane).store()
	// Core takes a version change only when the control plane says that it has finished the last one.
	f.patch(controlPlanes, name, at("status.version", v), "status").store()
	f.join(v)
	f.serveAPI(http.NotFound)
}

func (f *fixture) upgrade(v string, patches ...object) request {
	return f.patch(clusters, name, merged(at(topologyVersion, v), merged(patches...)))
}

func TestTopologyStaysOutOfABlockedMinor(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.runningFromClass("v1.34.3", nil)
		f.upgrade("v1.35.0").accepted()
		f.selfHost()
		f.upgrade("v1.34.4").accepted()
		f.upgrade("v1.35.0").refused(topologyVersion, blockFlag, "self-hosted", allowVersion+"=1.35")
		f.upgrade("v1.35.0", annotation(allowVersion, "1.35")).warned("allowed by")
	})
}

func TestChainedUpgradeIsJudgedAtEveryStep(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.runningFromClass("v1.32.3", nil, chained)
		f.upgrade("v1.36.0").accepted()

		f.selfHost()
		f.upgrade("v1.34.3").accepted()
		f.upgrade("v1.36.0").refused(topologyVersion, "passes through 1.35", blockFlag, allowVersion+"=1.35")
		f.upgrade("v1.36.0", annotation(allowVersion, "1.35")).warned("allowed by")
	})
}

func TestChainedUpgradeMindsWorkersOutsideTheTopology(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.runningFromClass("v1.32.3", nil, chained)
		f.newMachine("inside", "v1.32.3", label(clusterv1.ClusterTopologyOwnedLabel, "")).store()
		f.upgrade("v1.36.0").accepted()

		f.newMachine("outside", "v1.32.3").store()
		f.upgrade("v1.35.0").accepted()
		f.upgrade("v1.36.0").refused(topologyVersion, `(Machine "outside" at v1.32.3)`, "upgrade or delete")
	})
}

func TestTopologySkewHoldsWhereCoresCheckIsOff(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.runningFromClass("v1.33.4", nil)
		unsafe := annotation(clusterv1.ClusterTopologyUnsafeUpdateVersionAnnotation, "")
		f.upgrade("v1.35.0", unsafe).refused(topologyVersion, "skip a minor", "go to 1.34 first")
		f.upgrade("v1.32.3", unsafe).refused(topologyVersion, "minor downgrade", allowVersion+"=1.32")
	})
}

func TestTopologyUpgradePastAGatesRemovalMustDropIt(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		const removed = "WaitForAllControlPlaneComponents"
		f.runningFromClass("v1.33.4", gate(removed, true), chained)
		f.upgrade("v1.34.3").accepted()
		f.upgrade("v1.36.0").refused(topologyVersion, removed+`" in 1.35`, "drop the gate", allowGates)
		f.upgrade("v1.36.0", annotation(allowGates, removed)).accepted()

		f.addClass("without", nil, chained)
		f.upgrade("v1.36.0", f.class("without")).accepted()

		f.addClass("patched", nil, chained, at("spec.patches", []object{{"name": "gate", "definitions": []object{{
			"selector": object{"apiVersion": templates.group + "/v1beta2", "kind": templates.kind, "matchResources": object{"controlPlane": true}},
			"jsonPatches": []object{{
				"op": "add", "path": "/spec/template/spec/kubeadmConfigSpec/clusterConfiguration", "value": at("featureGates."+removed, true),
			}},
		}}}}))
		f.upgrade("v1.36.0", f.class("patched")).refused(topologyVersion, removed)
	})
}

// otherProvider returns a Cluster's reference to a control plane that is not Keelson's.
func (f *fixture) otherProvider() object {
	f.installKind(controlPlanes.group, v1beta2, "OtherControlPlane")
	return at("spec.controlPlaneRef", f.reference(controlPlanes.group, "OtherControlPlane"))
}

func TestOtherProvidersClustersAreLeftAlone(t *testing.T) {
	aloneInBothAPIs(t, func(f *fixture) {
		f.runningFromClass("v1.34.3", nil)
		f.selfHost()
		f.patch(clusters, name, f.otherProvider()).store()
		f.upgrade("v1.35.0", annotation(clusterv1.ClusterTopologyUnsafeUpdateVersionAnnotation, "")).accepted()
		f.newMachine("worker", "v1.35.0").accepted()
		f.newGroup(pools, "v1.35.0").accepted()
	})
}

func TestOnlyTopologyUpgradesDependOnKeelsonBeingUp(t *testing.T) {
	f := newFixture(t, v1beta2)
	f.runningFromClass("v1.33.4", nil)
	f.upgrade("v1.34.3").accepted()
	restoreManager(t)
	f.Expect(env.StopController()).To(Succeed())

	f.Expect(f.upgrade("v1.34.3").send(metav1.DryRunAll).err).To(MatchError(ContainSubstring(`failed calling webhook "validation.cluster.keelson`)))
	f.patch(clusters, name, merged(paused, label("team", "a"))).accepted()
	f.newMachine("worker", "v1.34.3").accepted()
	f.newGroup(pools, "v1.34.3").accepted()

	f.patch(clusters, name, f.otherProvider()).store()
	f.upgrade("v1.34.3", annotation(clusterv1.ClusterTopologyUnsafeUpdateVersionAnnotation, "")).accepted()
}
