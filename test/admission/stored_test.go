package admission_test

import (
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var paused = at("spec.paused", true)

func TestCreateUnderAPausedClusterOnlyWarns(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.newCluster().store()
		f.newGroup(deployments, "v1.29.0").store()
		moved := f.newControlPlane(f.maxSurge("100%"), gate("EtcdLearnerMode", true))
		moved.refused(gatesField, maxSurgeField, "minors behind")

		f.patch(clusters, name, paused).store()
		moved.warned("paused", gatesField, maxSurgeField, "minors behind")
		f.newControlPlane(replicas(2)).refused("spec.replicas", "even number")

		moved.store()
		f.edit(gate("AnotherBadGate", true)).refused(gatesField, `"AnotherBadGate"`)
	})
}

func TestARestoreMayBringTheControlPlaneBeforeItsCluster(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		overridden := gate("VendorGate", true)
		f.newControlPlane(overridden).refused(gatesField, `"VendorGate"`)
		for _, sign := range []object{
			originOf("another"),
			label("velero.io/restore-name", "nightly"),
			at("metadata.finalizers", []string{controlplanev1.KubeadmControlPlaneFinalizer}),
		} {
			f.newControlPlane(overridden, sign).warned("restored from a backup", gatesField)
			f.newControlPlane(replicas(2), sign).refused("spec.replicas", "even number")
			f.newControlPlane(lastApplied(245), sign).accepted()
		}
	})
}

func TestStoredGateDoesNotBlockATakeBack(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.newCluster(paused).store()
		f.newControlPlane(version("v1.34.3"), gate("Misspelt", true)).store()
		f.join("v1.33.4")
		f.edit(version("v1.33.4")).accepted()
	})
}

const uncheckedLabel = "example.com/unchecked"

// without selects the objects that lack a label.
func without(label string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: label, Operator: metav1.LabelSelectorOpDoesNotExist}}}
}

// exemptUnchecked has the API server skip control plane validation for objects with uncheckedLabel, so that a test
// can store what another controller, or an older one, let in.
func exemptUnchecked(t *testing.T) {
	g := NewWithT(t)
	var configurations admissionv1.ValidatingWebhookConfigurationList
	g.Expect(env.Client.List(t.Context(), &configurations)).To(Succeed())
	for _, configuration := range configurations.Items {
		for i, webhook := range configuration.Webhooks {
			if webhook.Name == "validation.kubeadmcontrolplane.keelson.cluster.x-k8s.io" {
				configuration.Webhooks[i].ObjectSelector = without(uncheckedLabel)
				g.Expect(env.Client.Update(t.Context(), &configuration)).To(Succeed())
			}
		}
	}
}

func TestStoredValueBlocksNoOtherEdit(t *testing.T) {
	exemptUnchecked(t)
	for problem, stored := range map[string]func(*fixture) object{
		"percentage":             func(f *fixture) object { return f.maxSurge("100%") },
		"surge of two":           func(f *fixture) object { return f.maxSurge(2) },
		"one replica, no surge":  func(f *fixture) object { return merged(f.maxSurge(0), replicas(1)) },
		"even replicas":          func(*fixture) object { return replicas(2) },
		"removed gate":           func(*fixture) object { return gate("EtcdLearnerMode", true) },
		"two files for one path": func(*fixture) object { return filesWithOnePath },
	} {
		t.Run(problem, func(t *testing.T) {
			inBothAPIs(t, func(f *fixture) {
				f.newControlPlane(stored(f), label(uncheckedLabel, ""), at("metadata.finalizers", []string{"example.com/keep"})).store()
				f.edit(at("metadata.labels", nil)).store()

				f.edit(version("v1.33.5"), gate("RootlessControlPlane", true)).accepted()
				f.edit(replicas(4)).refused("spec.replicas", "even number")
				f.patch(controlPlanes, name, replicas(5), "scale").accepted()

				kcp := &controlplanev1.KubeadmControlPlane{ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, Name: name}}
				f.Expect(env.Client.Delete(f.t.Context(), kcp)).To(Succeed())
				f.edit(at("metadata.finalizers", nil)).store()
				f.Expect(env.Client.Get(f.t.Context(), client.ObjectKeyFromObject(kcp), kcp)).To(MatchError(ContainSubstring("not found")))
			})
		})
	}
}
