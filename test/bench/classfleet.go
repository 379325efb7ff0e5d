package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// classFleet is simulated clusters of one ClusterClass, each with one worker, under a policy that waits for approval.
type classFleet struct {
	bench
	class *lab.Class
	size  int
	// watched spares the API server a poll of every cluster.
	watched client.Reader
}

func (b bench) newClassFleet(ctx context.Context) (*classFleet, error) {
	f := &classFleet{bench: b, class: b.NewClass("default", "standard")}
	f.class.ClusterClass.SetGroupVersionKind(clusterv1.GroupVersion.WithKind("ClusterClass"))
	var err error
	f.watched, err = b.watch(ctx, b.RESTConfig, cache.Options{})
	return f, errors.Join(err, f.class.Create(ctx), b.Client.Create(ctx, newGatingPolicy()))
}

func (f *classFleet) patience() time.Duration {
	return 5*time.Minute + time.Duration(f.size)*20*time.Second
}

func (f *classFleet) growTo(ctx context.Context, size int) error {
	say("growing the class's fleet to %d clusters of %d", size, f.replicas)
	for ; f.size < size; f.size++ {
		if _, err := f.class.CreateCluster(ctx, lab.TopologySpec{Name: fmt.Sprint("class-", f.size), Replicas: f.replicas, Workers: 1}); err != nil {
			return err
		}
	}
	return f.await(ctx, f.patience(), func() error {
		return f.every(ctx, "ready",
			func(kcp controlplanev1.KubeadmControlPlane) bool {
				return ptr.Deref(kcp.Status.ReadyReplicas, 0) == f.replicas
			},
			func(workers clusterv1.MachineDeployment) bool { return ptr.Deref(workers.Status.ReadyReplicas, 0) == 1 })
	})
}

// editClass changes what every Machine is built from, and stores nothing.
func (f *classFleet) editClass() {
	name := fmt.Sprint("edited-at-", f.size)
	controlPlane, workers := f.class.ControlPlane, f.class.WorkerBootstrap
	controlPlane.Name, controlPlane.Spec.Template.Spec.KubeadmConfigSpec.PreKubeadmCommands = name, []string{name}
	workers.Name, workers.Spec.Template.Spec.PreKubeadmCommands = name, []string{name}
}

// allHeld fails until the class's last edit has reached every cluster, and waits there.
func (f *classFleet) allHeld(ctx context.Context) error {
	return f.every(ctx, "held",
		func(kcp controlplanev1.KubeadmControlPlane) bool {
			hasEdit := slices.Contains(kcp.Spec.KubeadmConfigSpec.PreKubeadmCommands, f.class.ControlPlane.Name)
			return hasEdit && kcp.Status.ObservedGeneration == kcp.Generation && conditions.IsTrue(&kcp, v1alpha1.RolloutHeldCondition)
		},
		func(workers clusterv1.MachineDeployment) bool { return ptr.Deref(workers.Spec.Paused, false) })
}

// every fails unless each cluster has a control plane and workers in some state.
func (f *classFleet) every(
	ctx context.Context, state string, controlPlaneIs func(controlplanev1.KubeadmControlPlane) bool, workersAre func(clusterv1.MachineDeployment) bool,
) error {
	var controlPlanes controlplanev1.KubeadmControlPlaneList
	var workers clusterv1.MachineDeploymentList
	err := errors.Join(f.watched.List(ctx, &controlPlanes), f.watched.List(ctx, &workers))
	if a, b := count(controlPlanes.Items, controlPlaneIs), count(workers.Items, workersAre); min(a, b) < f.size {
		return errors.Join(fmt.Errorf("of %d clusters, %d have a control plane and %d have workers that are %s", f.size, a, b, state), err)
	}
	return nil
}

func count[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}
