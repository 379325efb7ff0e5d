package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// stopAPIServers replaces three real nodes under a policy with stopAPIServer, while clients write by both ways in.
func (b bench) stopAPIServers(ctx context.Context) error {
	if err := b.SwapController(ctx, lab.Keelson); err != nil {
		return err
	}
	policy := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: "stop"}, Spec: v1alpha1.RolloutPolicySpec{Removal: v1alpha1.Removal{StopAPIServer: true}}}
	if err := b.Client.Create(ctx, policy); err != nil {
		return err
	}
	cluster, err := b.CreateCluster(ctx, lab.ClusterSpec{Name: "stop", Replicas: 3, KubeProxy: true, Images: []string{b.NodeHelperArchive()}})
	if err != nil {
		return err
	}
	if _, err := cluster.AddMachineDeployment(ctx, lab.NewVersion, 1); err != nil {
		return err
	}
	if err := cluster.WaitSettled(ctx); err != nil {
		return err
	}
	workers, err := cluster.Workers(ctx)
	if err != nil || len(workers) == 0 {
		return cmp.Or(err, errors.New("the cluster has no worker"))
	}

	printHeading(fmt.Sprintf("Replace 3 real nodes with stopAPIServer (runs: %d)", b.runs), "maxSurge", "Clients go through", "Acknowledged writes", "Failed writes", "Target")
	for _, maxSurge := range []int32{1, 0} {
		var balancer, service struct{ acknowledged, failed int }
		for range b.runs {
			writers := make([]*lab.Writer, clients)
			for i := range writers {
				if writers[i], err = cluster.StartServiceWriter(ctx, workers[0].Name); err != nil {
					return err
				}
			}
			r, err := b.roll(ctx, cluster, maxSurge)
			if err != nil {
				return err
			}
			writes, err := stopAll(ctx, writers)
			if err != nil {
				return err
			}
			for _, failure := range writes.Failed {
				say("a write through the Service, sent at %s, failed: %v", failure.Sent.Format("15:04:05.000"), failure.Err)
			}
			say("maxSurge %d: %s; %d and %d writes failed", maxSurge, r.wall.Round(time.Second), r.failed, len(writes.Failed))
			balancer.acknowledged, balancer.failed = balancer.acknowledged+r.acknowledged, balancer.failed+r.failed
			service.acknowledged, service.failed = service.acknowledged+writes.Acknowledged, service.failed+len(writes.Failed)
		}
		printRow(fmt.Sprint(maxSurge), "the load balancer", fmt.Sprint(balancer.acknowledged), fmt.Sprint(balancer.failed), verdict("none", balancer.failed == 0))
		printRow(fmt.Sprint(maxSurge), "the `kubernetes` Service", fmt.Sprint(service.acknowledged), fmt.Sprint(service.failed), verdict("none", service.failed == 0))
	}
	return nil
}
