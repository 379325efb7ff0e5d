package integration_test

import (
	"cmp"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

//keelson:core
func TestARestoreThatBringsTheMachinesLastRunsNoInit(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "restore", Replicas: 3})
	s.settle()
	old, machines := s.names(), s.pauseAndList()
	first := []client.Object{get(s, "restore", &clusterv1.Cluster{}), s.kcp()}
	s.removeKeepingDependents(append(first, machines...))
	first[0].(*clusterv1.Cluster).Spec.Paused = nil

	uids := map[types.UID]types.UID{}
	s.recreate(first, uids)
	s.Eventually(func(g Gomega) {
		s.Expect(s.names()).To(BeEmpty(), "no Machine is made")
		g.Expect(s.condition(v1alpha1.WaitingCondition)()).To(And(HavePrefix("True/WaitingForMachines"), ContainSubstring("To start afresh")))
	}).Should(Succeed())

	// With one Machine back, the other two members of etcd must not pass for strays, nor their places for empty.
	s.recreate(machines[:1], uids)
	s.Eventually(s.condition(v1alpha1.WaitingCondition)).Should(ContainSubstring("may have more Machines"))
	s.Consistently(s.names).Should(Equal(old[:1]))
	s.recreate(machines[1:], uids)
	s.settle()
	s.Expect(s.names()).To(ConsistOf(old))
	s.Expect(s.annotation(v1alpha1.OriginAnnotation)()).To(ContainSubstring(string(s.kcp().UID)))
}

func TestACopiedManifestStartsAfreshOnceItsOwnerSaysSo(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "afresh", Mutate: func(k *kcp) {
		k.Annotations = map[string]string{v1alpha1.AdmittedRevisionAnnotation: "0123456789", v1alpha1.OriginAnnotation: `{"uid":"another","initialized":true}`}
	}})
	s.Eventually(s.condition(v1alpha1.WaitingCondition)).Should(And(ContainSubstring(v1alpha1.OriginAnnotation), ContainSubstring(v1alpha1.AdmittedRevisionAnnotation)))
	s.Expect(env.Kubectl(s.ctx, "get", "secrets", "-n", "afresh", "-o", "name")).To(BeEmpty(), "the certificate authorities may be on their way too")
	s.patch(func(k *kcp) { k.Annotations = nil })
	s.settle()
}

//keelson:core
func TestTheFinalizerGoesWhenTheClusterIsGone(t *testing.T) {
	t.Parallel()
	s := storyOf(t, nil)
	s.must(env.EnsureNamespace(s.ctx, "gone"))
	orphan := env.NewKCP(lab.ClusterSpec{Name: "gone", Namespace: "gone"})
	orphan.Finalizers = []string{controlplanev1.KubeadmControlPlaneFinalizer}
	orphan.OwnerReferences = []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: "gone", UID: "gone"}}
	s.must(env.Client.Create(s.ctx, orphan))
	s.must(client.IgnoreNotFound(env.Client.Delete(s.ctx, orphan)))
	s.Eventually(env.Client.Get).WithArguments(s.ctx, client.ObjectKeyFromObject(orphan), orphan).Should(Satisfy(apierrors.IsNotFound))
}

// createAnew does to the control plane, its Machines and its revisions what clusterctl move does: under a paused
// Cluster each is created again, with no old UID, generation, creation time or status.
func (s story) createAnew() {
	machines := s.pauseAndList()
	objects := append([]client.Object{s.kcp(), get(s, s.kcp().Name+"-revision-"+s.annotation(v1alpha1.AdmittedRevisionAnnotation)(), &corev1.Secret{})}, machines...)
	s.removeKeepingDependents(objects)
	s.recreate(objects, map[types.UID]types.UID{})
	s.must(s.cluster.SetPaused(s.ctx, false))
}

// pause returns once the control plane's controller has noticed.
func (s story) pause() {
	s.t.Helper()
	s.must(s.cluster.SetPaused(s.ctx, true))
	s.Eventually(s.condition(clusterv1.PausedCondition)).Should(HavePrefix("True"))
}

// pauseAndList returns the Machines once Cluster API has stopped acting on them too.
func (s story) pauseAndList() (machines []client.Object) {
	s.pause()
	for _, name := range s.names() {
		s.Eventually(func() bool { return conditions.IsTrue(s.machine(name), clusterv1.PausedCondition) }).Should(BeTrue())
		machines = append(machines, s.machine(name))
	}
	return machines
}

// removeKeepingDependents takes objects out of the API server, last first, with no controller cleaning up after them.
func (s story) removeKeepingDependents(objects []client.Object) {
	for _, object := range slices.Backward(objects) {
		doomed, _ := object.DeepCopyObject().(client.Object)
		s.must(env.Client.Delete(s.ctx, doomed, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
		// The garbage collector's own finalizer must run, or it would take the dependents along.
		s.Eventually(func() error {
			if err := env.Client.Get(s.ctx, client.ObjectKeyFromObject(doomed), doomed); err != nil {
				return err
			}
			doomed.SetFinalizers(slices.DeleteFunc(doomed.GetFinalizers(), func(f string) bool { return f != metav1.FinalizerOrphanDependents }))
			return env.Client.Update(s.ctx, doomed)
		}).Should(Satisfy(apierrors.IsNotFound))
	}
}

// recreate creates objects again. It points their owner references at the new UIDs, which it keeps in uids.
func (s story) recreate(objects []client.Object, uids map[types.UID]types.UID) {
	for _, object := range objects {
		oldUID, owners := object.GetUID(), object.GetOwnerReferences()
		for i := range owners {
			owners[i].UID = cmp.Or(uids[owners[i].UID], owners[i].UID)
		}
		object.SetUID("")
		object.SetResourceVersion("")
		s.must(env.Client.Create(s.ctx, object))
		uids[oldUID] = object.GetUID()
	}
}
