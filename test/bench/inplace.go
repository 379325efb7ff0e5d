package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// flagChange is what one new flag of the API server took to reach three real nodes.
type flagChange struct {
	wall             time.Duration
	machines, failed int
}

// compareFlagChanges has the two controllers take turns at one cluster. Upstream's knows no RolloutPolicy, and replaces its Machines.
func (b bench) compareFlagChanges(ctx context.Context) error {
	policy := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: "in-place"}, Spec: v1alpha1.RolloutPolicySpec{InPlace: v1alpha1.InPlacePrefer}}
	if err := b.Client.Create(ctx, policy); err != nil {
		return err
	}
	cluster, err := b.CreateCluster(ctx, lab.ClusterSpec{Name: "flag", Replicas: 3, Images: []string{b.NodeHelperArchive()}})
	if err != nil {
		return err
	}
	if err := cluster.WaitSettled(ctx); err != nil {
		return err
	}
	for _, delay := range []time.Duration{0, b.hostDelay} {
		b.DelayHosts(delay)
		changes := map[lab.Controller][]flagChange{}
		for _, controller := range slices.Repeat(controllers, b.runs) {
			if err := b.restart(ctx, controller, 1); err != nil {
				return err
			}
			change, err := changeFlag(ctx, cluster)
			if err != nil {
				return err
			}
			say("%s with %s for a host: %s, %d new Machines and %d failed writes", controller, delay, change.wall.Round(time.Second), change.machines, change.failed)
			changes[controller] = append(changes[controller], change)
		}
		upstream, keelson, goal := changes[lab.Upstream], changes[lab.Keelson], target{}
		if delay > 0 {
			goal = atMost(1. / 5)
		}
		printHeading(fmt.Sprintf("One flag on 3 real nodes, with %s added to each new host (runs: %d)", delay, b.runs), "Figure", "Upstream", "Keelson", "Ratio", "Target")
		printComparison("Wall time, s", upstream, keelson, goal, func(c flagChange) float64 { return c.wall.Seconds() })
		printComparison("New Machines", upstream, keelson, target{}, func(c flagChange) float64 { return float64(c.machines) })
		printComparison("Failed client writes", upstream, keelson, target{}, func(c flagChange) float64 { return float64(c.failed) })
	}
	return cluster.Delete(ctx)
}

func changeFlag(ctx context.Context, cluster *lab.Cluster) (change flagChange, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	recorder, err := cluster.Record(ctx)
	if err != nil {
		return change, err
	}
	writers, err := startWriters(ctx, cluster)
	if err != nil {
		return change, err
	}
	edited := time.Now()
	if err := cluster.Patch(ctx, func(kcp *controlplanev1.KubeadmControlPlane) {
		const flag = "event-ttl"
		args := &kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs
		*args = append(slices.DeleteFunc(*args, func(arg bootstrapv1.Arg) bool { return arg.Name == flag }), lab.Arg(flag, fmt.Sprint(kcp.Generation, "h")))
	}); err != nil {
		return change, err
	}
	if err := cluster.WaitSettled(ctx); err != nil {
		return change, err
	}
	change.wall = time.Since(edited)
	writes, err := stopAll(ctx, writers)
	if err != nil {
		return change, err
	}
	history, err := recorder.History(ctx)
	change.machines, change.failed = len(history.Created), len(writes.Failed)
	return change, err
}
