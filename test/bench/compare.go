package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/keelson/keelson/test/lab"
)

// compareFleets has the two controllers take turns at moving one fleet to the next minor.
func (b bench) compareFleets(ctx context.Context) error {
	f, err := b.newFleet(ctx, b.fleet)
	if err != nil {
		return err
	}
	costs := map[lab.Controller][]cost{}
	for _, controller := range slices.Repeat(controllers, b.runs) {
		if err := b.restart(ctx, controller, b.fleet); err != nil {
			return err
		}
		f.version.Minor++
		c, err := f.upgrade(ctx, f.clusters)
		if err != nil {
			return err
		}
		costs[controller] = append(costs[controller], c)
	}

	upstream, keelson := costs[lab.Upstream], costs[lab.Keelson]
	printHeading(fmt.Sprintf("Upgrade %d control planes of %d, simulated (runs: %d)", b.fleet, b.replicas, b.runs), "Figure", "Upstream", "Keelson", "Ratio", "Target")
	printComparison("Writes to the management API", upstream, keelson, atMost(1./3), func(c cost) float64 { return float64(len(c.writes)) })
	printComparison("Controller CPU, s", upstream, keelson, atMost(1./2), func(c cost) float64 { return c.controllerCPU })
	printComparison("Wall time, s", upstream, keelson, target{}, func(c cost) float64 { return c.wall.Seconds() })
	printComparison("Peak controller memory, MiB", upstream, keelson, atMost(0.7), func(c cost) float64 { return c.peakMiB })
	printComparison("Passes", upstream, keelson, target{}, func(c cost) float64 { return c.passes })
	printComparison("Writes by all clients", upstream, keelson, target{}, func(c cost) float64 { return c.allWrites })
	printComparison("Management API server's CPU, s", upstream, keelson, target{}, func(c cost) float64 { return c.serverCPU })
	printComparison("CPU of etcd and the other managers, s", upstream, keelson, target{}, func(c cost) float64 { return c.otherCPU })

	printCounts("Writes for each control plane, as a mean", "Upstream", "Keelson", b.writesByKind(upstream), b.writesByKind(keelson))
	return nil
}

func (b bench) writesByKind(costs []cost) counts {
	totals := counts{}
	for _, c := range costs {
		for _, write := range c.writes {
			kind := write.Resource + " " + write.Verb
			if write.Refused {
				kind += ", refused"
			}
			totals[kind]++
		}
	}
	return totals.dividedBy(len(costs) * b.fleet)
}
