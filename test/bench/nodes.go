package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/test/lab"
)

// clients is one for each API server. With only one, the count of failures would mostly show where its connection happened to land.
const clients = 3

// rollout is what one replacement of three real nodes took.
type rollout struct {
	wall, stepWait, hookWait, longestGap time.Duration
	// failedOnLeaving counts those of the failed writes that were in flight while a Machine left.
	acknowledged, failed, failedOnLeaving int
}

// compareOnRealNodes has the two controllers take turns at replacing the nodes of one cluster.
// It changes a file, because the lab's two versions would give a cluster only one upgrade.
func (b bench) compareOnRealNodes(ctx context.Context) error {
	cluster, err := b.CreateCluster(ctx, lab.ClusterSpec{Name: "real", Replicas: 3})
	if err != nil {
		return err
	}
	if err := cluster.WaitSettled(ctx); err != nil {
		return err
	}
	for _, maxSurge := range []int32{1, 0} {
		rollouts := map[lab.Controller][]rollout{}
		for _, controller := range slices.Repeat(controllers, b.runs) {
			if err := b.restart(ctx, controller, 1); err != nil {
				return err
			}
			r, err := b.roll(ctx, cluster, maxSurge)
			if err != nil {
				return err
			}
			say("%s with maxSurge %d: %s, of which %s waiting for a step and %s for the hook; %d writes failed", controller, maxSurge,
				r.wall.Round(time.Second), r.stepWait.Round(time.Millisecond), r.hookWait.Round(time.Millisecond), r.failed)
			rollouts[controller] = append(rollouts[controller], r)
		}
		upstream, keelson := rollouts[lab.Upstream], rollouts[lab.Keelson]
		printHeading(fmt.Sprintf("Replace 3 real nodes with maxSurge %d (runs: %d)", maxSurge, b.runs), "Figure", "Upstream", "Keelson", "Ratio", "Target")
		printComparison("Wait before creates and deletes, s", upstream, keelson, atMost(1./3), func(r rollout) float64 { return r.stepWait.Seconds() })
		printComparison("Wait from drain to hook release, s", upstream, keelson, target{}, func(r rollout) float64 { return r.hookWait.Seconds() })
		printComparison("Failed client writes", upstream, keelson, atMost(1), func(r rollout) float64 { return float64(r.failed) })
		printComparison("Of those, while a Machine left", upstream, keelson, target{}, func(r rollout) float64 { return float64(r.failedOnLeaving) })
		printComparison("Acknowledged client writes", upstream, keelson, target{}, func(r rollout) float64 { return float64(r.acknowledged) })
		printComparison("Longest time with no write, s", upstream, keelson, target{}, func(r rollout) float64 { return r.longestGap.Seconds() })
		printComparison("Wall time, s", upstream, keelson, target{}, func(r rollout) float64 { return r.wall.Seconds() })
	}
	if err := cluster.Delete(ctx); err != nil {
		return err
	}
	return b.stopAPIServers(ctx)
}

func (b bench) roll(ctx context.Context, cluster *lab.Cluster, maxSurge int32) (r rollout, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	chronicler, err := b.chronicle(ctx, cluster)
	if err != nil {
		return r, err
	}
	writers, err := startWriters(ctx, cluster)
	if err != nil {
		return r, err
	}
	edited := time.Now()
	if err := cluster.Patch(ctx, func(kcp *controlplanev1.KubeadmControlPlane) {
		const path = "/etc/motd"
		files := &kcp.Spec.KubeadmConfigSpec.Files
		*files = append(slices.DeleteFunc(*files, func(f bootstrapv1.File) bool { return f.Path == path }), bootstrapv1.File{Path: path, Content: edited.String()})
		lab.SetMaxSurge(kcp, maxSurge)
	}); err != nil {
		return r, err
	}
	if err := cluster.WaitSettled(ctx); err != nil {
		return r, err
	}
	r.wall = time.Since(edited)
	writes, err := stopAll(ctx, writers)
	if err != nil {
		return r, err
	}
	if err := b.await(ctx, time.Minute, func() (err error) {
		r.stepWait, err = chronicler.sofar().stepWait(edited)
		return err
	}); err != nil {
		return r, err
	}
	seen := chronicler.sofar()
	r.hookWait, r.acknowledged, r.failed, r.longestGap = seen.hookWait(), writes.Acknowledged, len(writes.Failed), writes.LongestGap
	for _, failure := range writes.Failed {
		leaving := seen.leaving(failure.Sent, failure.GivenUp)
		if leaving {
			r.failedOnLeaving++
		}
		say("a write sent at %s failed after %s (a Machine was leaving: %t): %v", failure.Sent.Format("15:04:05.000"),
			failure.GivenUp.Sub(failure.Sent).Round(time.Millisecond), leaving, failure.Err)
	}
	return r, nil
}

func startWriters(ctx context.Context, cluster *lab.Cluster) (_ []*lab.Writer, err error) {
	writers := make([]*lab.Writer, clients)
	for i := range writers {
		if writers[i], err = cluster.StartWriter(ctx); err != nil {
			return nil, err
		}
	}
	return writers, nil
}

// stopAll adds up what the writers saw. A lost write is an error.
func stopAll(ctx context.Context, writers []*lab.Writer) (all lab.WriteReport, err error) {
	for _, writer := range writers {
		writes, err := writer.Stop(ctx)
		if err != nil {
			return all, err
		}
		if len(writes.Lost) > 0 {
			return all, fmt.Errorf("acknowledged writes were lost: %v", writes.Lost)
		}
		all.Acknowledged, all.Failed, all.LongestGap = all.Acknowledged+writes.Acknowledged, append(all.Failed, writes.Failed...), max(all.LongestGap, writes.LongestGap)
	}
	return all, nil
}
