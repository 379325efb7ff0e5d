package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson/keelson/api/v1alpha1"
)

// idlePolicies upgrades one fleet in stages, beside more and more policies that select nothing.
func (b bench) idlePolicies(ctx context.Context) error {
	if err := b.addStages(ctx); err != nil {
		return err
	}
	f, err := b.newFleet(ctx, b.small)
	if err != nil {
		return err
	}
	var costs [][]shares
	created := 0
	for _, policies := range []int{0, 30, 300} {
		for ; created < policies; created++ {
			if err := b.Client.Create(ctx, newIdlePolicy(fmt.Sprint("idle-", created))); err != nil {
				return err
			}
		}
		runs, err := f.costsForEach(ctx, b.runs)
		if err != nil {
			return err
		}
		costs = append(costs, runs)
	}
	printHeading(fmt.Sprintf("Keelson upgrades %d simulated control planes of %d, beside policies that select nothing", b.small, b.replicas), "Figure", "None", "30", "300")
	row := func(name string, figure func(shares) float64) {
		printRow(name, sampleOf(costs[0], figure).String(), sampleOf(costs[1], figure).String(), sampleOf(costs[2], figure).String())
	}
	row("Writes for each", func(c shares) float64 { return c.writes })
	row("Controller CPU for each, s", func(c shares) float64 { return c.cpu })
	row("CPU of the management API server for each, s", func(c shares) float64 { return c.whole.serverCPU / float64(b.small) })
	return nil
}

func newIdlePolicy(name string) *v1alpha1.RolloutPolicy {
	return &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.RolloutPolicySpec{
		ClusterSelector: metav1.LabelSelector{MatchLabels: map[string]string{"team": name}}, MaxConcurrent: new(int32(1)),
		Windows: []v1alpha1.Window{{Schedule: "0 2 * * SAT", Duration: "4h", TimeZone: "Europe/Berlin"}},
	}}
}
