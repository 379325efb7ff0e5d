package admission_test

import (
	"context"
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

const wayToDelete = v1alpha1.AllowDeletionAnnotation + "=" + name

var (
	held     = annotation(v1alpha1.HoldAnnotation, "change freeze")
	lifted   = at("metadata.annotations", object{v1alpha1.HoldAnnotation: nil})
	lingers  = at("metadata.finalizers", []string{"example.com/keep"})
	forAMove = annotation("clusterctl.cluster.x-k8s.io/delete-for-move", "")
)

func inTopology(patch object) object { return at("spec.topology.controlPlane", patch) }

func (f *fixture) allowDeletion(value string) {
	f.t.Helper()
	f.patch(clusters, name, annotation(v1alpha1.AllowDeletionAnnotation, value)).store()
}

func (f *fixture) kubectl(args ...string) (string, error) {
	return env.Kubectl(f.t.Context(), append(args, "--namespace", f.namespace)...)
}

// addPolicy creates a RolloutPolicy for the fixture's namespace alone, unless it selects namespaces itself.
func (f *fixture) addPolicy(spec v1alpha1.RolloutPolicySpec) *v1alpha1.RolloutPolicy {
	f.t.Helper()
	if spec.NamespaceSelector == nil {
		spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: f.namespace}}
	}
	policy := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{GenerateName: f.namespace + "-"}, Spec: spec}
	f.Expect(env.Client.Create(f.t.Context(), policy)).To(Succeed())
	f.t.Cleanup(func() {
		f.Expect(client.IgnoreNotFound(env.Client.Delete(context.WithoutCancel(f.t.Context()), policy))).To(Succeed())
	})
	return policy
}

func TestAControlPlaneGoesOnlyWithItsCluster(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.newControlPlane().store()
		alone := f.delete(controlPlanes, name)
		alone.accepted()

		cluster := f.newCluster(lingers).store()
		f.join(lab.OldVersion)
		alone.refused("metadata.name", "destroy the etcd of Cluster "+name, wayToDelete)
		_, err := f.kubectl("delete", "--raw", "/apis/"+controlPlanes.group+"/"+f.api+"/namespaces/"+f.namespace+"/kubeadmcontrolplanes")
		f.Expect(err).To(MatchError(ContainSubstring(wayToDelete)), "nor as one of a collection")

		f.allowDeletion("true")
		alone.refused("metadata.name", wayToDelete)
		f.allowDeletion(name)
		alone.accepted()
		f.allowDeletion("")

		f.t.Log("A Cluster that refers to another control plane still owns this one")
		f.edit(ownedBy(cluster)).store()
		f.patch(clusters, name, at("spec.controlPlaneRef.name", "renamed")).store()
		alone.refused("metadata.name", wayToDelete)

		f.delete(clusters, name).store()
		alone.accepted()
	})
}

func TestAPausedClusterCanBeTakenApartFromItsMachinesUp(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.newCluster(paused, held).store()
		f.newControlPlane().store()
		machine := f.join(lab.OldVersion)
		f.delete(controlPlanes, name).refused("metadata.name", wayToDelete)
		f.delete(machines, machine).store()
		f.delete(controlPlanes, name).accepted()

		f.t.Log("clusterctl move marks each object that it is about to delete")
		f.join(lab.OldVersion)
		for _, kind := range []resource{controlPlanes, clusters} {
			f.delete(kind, name).refused("metadata.name", wayToDelete)
			f.patch(kind, name, forAMove).store()
			f.delete(kind, name).accepted()
		}
	})
}

func TestAHeldClusterIsNotDeleted(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.runningFromClass(lab.OldVersion, nil)
		deletion := f.delete(clusters, name)
		for _, place := range []struct {
			kind      resource
			set, lift object
			named     string
		}{
			{clusters, held, lifted, "from Cluster " + name},
			{clusters, inTopology(held), at("spec.topology.controlPlane", nil), "from spec.topology.controlPlane.metadata"},
			{controlPlanes, held, lifted, "from the control plane"},
			{controlPlanes, merged(held, at("spec.machineTemplate", held)), lifted, "in ClusterClass"},
		} {
			f.patch(place.kind, name, place.set).store()
			deletion.refused("metadata.name", "change freeze", place.named, wayToDelete)
			f.allowDeletion(name)
			deletion.accepted()
			f.allowDeletion("another")
			deletion.refused("metadata.name", wayToDelete)
			f.patch(place.kind, name, place.lift).store()
			deletion.accepted()
		}
	})
}

func TestAPolicyProtectsItsClustersFromDeletion(t *testing.T) {
	t.Parallel()
	f, elsewhere := newFixture(t, v1beta2), newFixture(t, v1beta2)
	f.newCluster().store()
	elsewhere.newCluster().store()
	f.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
	f.delete(clusters, name).accepted()

	policy := f.addPolicy(v1alpha1.RolloutPolicySpec{ProtectDeletion: true})
	f.delete(clusters, name).refused("metadata.name", "RolloutPolicy "+policy.Name, wayToDelete)
	elsewhere.delete(clusters, name).accepted()
	f.allowDeletion(name)
	f.delete(clusters, name).accepted()
}

func TestACRDThatWouldTakeControlPlanesAlongIsNotDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, v1beta2)
	f.newControlPlane().store()
	crds := []string{"kubeadmcontrolplanes." + controlPlanes.group, "clusters." + clusters.group, "machines." + machines.group}
	for _, crd := range crds {
		_, err := f.kubectl("delete", "crd", crd, "--dry-run=server")
		f.Expect(err).To(MatchError(ContainSubstring("would destroy every control plane")), crd)
	}
	f.Expect(f.kubectl("delete", "crd", "machinepools."+pools.group, "--dry-run=server")).To(ContainSubstring("deleted"))

	t.Log("clusterctl delete goes by the order of discovery, so it removes the webhook before the CRDs")
	f.Expect(env.Kubectl(t.Context(), "get", "--raw", "/apis")).
		To(MatchRegexp(`(?s)"admissionregistration\.k8s\.io".*"apiextensions\.k8s\.io"`))
}

func TestTheGarbageCollectorTakesAControlPlaneWhoseClusterHasGone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, v1beta2)
	cluster := f.newCluster().store()
	kcp := f.newControlPlane(ownedBy(cluster)).store()
	f.delete(clusters, name).store()
	f.Eventually(func() bool {
		// Cluster API leaves a paused Cluster's finalizer, if it has set one.
		f.patch(clusters, name, at("metadata.finalizers", nil)).send()
		err := env.Client.Get(t.Context(), client.ObjectKeyFromObject(kcp), kcp)
		return apierrors.IsNotFound(err) || kcp.GetDeletionTimestamp() != nil
	}, "90s").Should(BeTrue())
}

func TestNoDeletionTakesAClusterBeforeItsLastSnapshot(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, v1beta2), t.Context()
	f.newCluster(lingers).store()
	f.newControlPlane().store()
	cluster := &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, Name: name}}
	inForeground := func() error {
		return env.Client.Delete(ctx, cluster, client.DryRunAll, client.PropagationPolicy(metav1.DeletePropagationForeground))
	}
	withNamespace := func() error {
		return env.Client.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}}, client.DryRunAll)
	}
	policy := &v1alpha1.EtcdPolicy{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}}
	policy.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: f.namespace}}
	policy.Spec.ClusterSelector.MatchLabels = map[string]string{"saved": "yes"}
	policy.Spec.Snapshots = &v1alpha1.Snapshots{
		Store:         v1alpha1.Store{Endpoint: "http://127.0.0.1:1", Bucket: "etcd"},
		EncryptionKey: v1alpha1.SecretReference{Namespace: f.namespace, Name: "key"},
	}
	f.Expect(env.Client.Create(ctx, policy)).To(Succeed())
	t.Cleanup(func() { f.Expect(env.Client.Delete(context.WithoutCancel(ctx), policy)).To(Succeed()) })

	f.patch(clusters, name, label("saved", "yes")).store()
	f.Expect(errors.Join(inForeground(), withNamespace())).To(Succeed(), "it has never run")
	hasRun := client.RawPatch(types.MergePatchType, []byte(`{"status":{"initialization":{"controlPlaneInitialized":true}}}`))
	f.Expect(env.Client.Status().Patch(ctx, cluster, hasRun)).To(Succeed())
	// The webhook fails open, as it may on a busy machine.
	f.Eventually(inForeground).Should(MatchError(ContainSubstring("last snapshot: delete it in the background")))
	f.Eventually(withNamespace).Should(MatchError(ContainSubstring("last snapshot: delete the Cluster first")))

	f.patch(clusters, name, label("saved", "no")).store()
	f.Expect(errors.Join(inForeground(), withNamespace())).To(Succeed(), "no policy selects it")
	f.patch(clusters, name, label("saved", "yes")).store()

	t.Log("A prune deletes the Cluster and its namespace together, and tries the namespace again later")
	f.delete(clusters, name).store()
	f.Eventually(withNamespace).Should(MatchError(ContainSubstring("last snapshot")))
	f.delete(controlPlanes, name).store()
	f.Expect(withNamespace()).To(Succeed())
}
