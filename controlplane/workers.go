package controlplane

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/wake"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/workerskip"
)

// tendWorkers lends and takes back the skips that the Decision names. Each write wakes the loop.
func (r *reconciler) tendWorkers(ctx context.Context, state *observe.State, work plan.SkipWork) (err error) {
	for i := range state.MachineSets {
		var failure error
		switch set := &state.MachineSets[i]; {
		case slices.Contains(work.Lend, set.Name):
			if failure = workerskip.Lend(ctx, r.observer.Live, set); failure == nil {
				r.event(ctx, state.KCP, corev1.EventTypeNormal, "LentSkip",
					"MachineSet "+set.Name+" skips Cluster API's preflight checks while the version waits, so that it is still repaired")
			}
		case slices.Contains(work.TakeBack, set.Name):
			if failure = workerskip.TakeBack(ctx, r.observer.Live, set); failure == nil {
				r.event(ctx, state.KCP, corev1.EventTypeNormal, "TookBackSkip", "MachineSet "+set.Name+" is under Cluster API's preflight checks again")
			}
		}
		err = errors.Join(err, client.IgnoreNotFound(failure))
	}
	return err
}

func machineSetMatters(before, after *clusterv1.MachineSet) bool {
	return before.Generation != after.Generation || !maps.Equal(before.Annotations, after.Annotations)
}

// ofMachineSet wakes a control plane only if it can have a skip to lend or to take back, since autoscaled workers change all day.
func (r *reconciler) ofMachineSet(ctx context.Context, object client.Object) []ctrl.Request {
	set, ok := object.(*clusterv1.MachineSet)
	cluster := &clusterv1.Cluster{}
	if !ok || r.client.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: set.Spec.ClusterName}, cluster) != nil {
		return nil
	}
	_, skip := workerskip.Own(set)
	return slices.DeleteFunc(wake.ControlPlaneOf(ctx, cluster), func(request ctrl.Request) bool {
		kcp := &controlplanev1.KubeadmControlPlane{}
		return skip == plan.NoSkip && r.client.Get(ctx, request.NamespacedName, kcp) == nil && kcp.Annotations[v1alpha1.PendingRevisionAnnotation] == ""
	})
}
