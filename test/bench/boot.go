package main

import (
	"context"
	"fmt"
	"time"

	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/test/lab"
)

// compareSlowBoots has each controller upgrade a control plane of one Machine, whose successor is slow to boot.
func (b bench) compareSlowBoots(ctx context.Context) error {
	b.replicas = 1
	f, err := b.newFleet(ctx, 1)
	if err != nil {
		return err
	}
	cluster := f.clusters[0]
	slow := lab.NewSimulatedTemplate(cluster.Namespace, "slow", b.slowBoot/lab.StagesInTurn)
	if err := b.Client.Create(ctx, slow); err != nil {
		return err
	}
	costs := map[lab.Controller][]cost{}
	for _, controller := range controllers {
		if err := b.restart(ctx, controller, 1); err != nil {
			return err
		}
		f.version.Patch++
		c, err := b.measure(ctx, func() error {
			if err := cluster.Patch(ctx, func(kcp *controlplanev1.KubeadmControlPlane) {
				kcp.Spec.Version, kcp.Spec.MachineTemplate.Spec.InfrastructureRef.Name = f.tag(), slow.GetName()
			}); err != nil {
				return err
			}
			return b.await(ctx, 2*b.slowBoot+5*time.Minute, func() error { return f.settled(ctx, f.clusters) })
		})
		if err != nil {
			return err
		}
		if c.wall < b.slowBoot {
			return fmt.Errorf("the upgrade took %s, so the Machine cannot have taken %s to boot", c.wall, b.slowBoot)
		}
		costs[controller] = []cost{c}
	}
	upstream, keelson := costs[lab.Upstream], costs[lab.Keelson]
	printHeading(fmt.Sprintf("Replace one simulated Machine with one that boots in %s", b.slowBoot), "Figure", "Upstream", "Keelson", "Ratio", "Target")
	printComparison("Controller CPU, s", upstream, keelson, atMost(1), func(c cost) float64 { return c.controllerCPU })
	printComparison("Requests to the workload cluster", upstream, keelson, atMost(1), func(c cost) float64 { return c.workloadRequests })
	printComparison("Passes", upstream, keelson, target{}, func(c cost) float64 { return c.passes })
	printComparison("Wall time, s", upstream, keelson, target{}, func(c cost) float64 { return c.wall.Seconds() })
	printCounts("Requests to the workload cluster, port-forwards included", "Upstream", "Keelson", upstream[0].trace.requests, keelson[0].trace.requests)
	return nil
}
