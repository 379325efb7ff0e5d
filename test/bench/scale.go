package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// Every Cluster of a fleet is labelled with one of the stages, in turn.
const stageLabel = "stage"

var stages = []string{"dev", "staging", "production"}

// addStages gives each stage a budget, and has it come after the one before.
func (b bench) addStages(ctx context.Context) error {
	for i, stage := range stages {
		policy := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: stage}, Spec: v1alpha1.RolloutPolicySpec{MaxConcurrent: new(int32(5))}}
		if policy.Spec.ClusterSelector.MatchLabels = map[string]string{stageLabel: stage}; i > 0 {
			policy.Spec.After = &v1alpha1.Promotion{Policy: stages[i-1], Bake: "5s"}
		}
		if err := b.Client.Create(ctx, policy); err != nil {
			return err
		}
	}
	return nil
}

// scale upgrades a small fleet in stages and then, once, a large one, which it then measures at rest.
func (b bench) scale(ctx context.Context) error {
	if err := b.addStages(ctx); err != nil {
		return err
	}
	f, err := b.newFleet(ctx, b.small)
	if err != nil {
		return err
	}
	small, err := f.costsForEach(ctx, b.runs)
	if err != nil {
		return err
	}
	if err := f.growTo(ctx, b.large); err != nil {
		return err
	}
	large, err := f.costsForEach(ctx, 1)
	if err != nil {
		return err
	}
	steady, growth := atMost(1.1), atMost(float64(b.large)/float64(b.small))
	printHeading(fmt.Sprintf("Keelson upgrades simulated control planes of %d, in three stages with a budget", b.replicas), "Figure", fmt.Sprint(b.small), fmt.Sprint(b.large), "Ratio", "Target")
	printComparison("Writes for each", small, large, steady, func(c shares) float64 { return c.writes })
	printComparison("Controller CPU for each, s", small, large, steady, func(c shares) float64 { return c.cpu })
	printComparison("Of that, what as long a time costs at rest, s", small, large, target{}, func(c shares) float64 { return c.restingCPU })
	printComparison("Passes for each", small, large, steady, func(c shares) float64 { return c.passes })
	printComparison("Peak controller memory, MiB", small, large, growth, func(c shares) float64 { return c.whole.peakMiB })
	printComparison("Wall time, s", small, large, target{}, func(c shares) float64 { return c.whole.wall.Seconds() })
	printRow(fmt.Sprint("Version edits refused, ", editsAtOnce, " at once"), "", fmt.Sprint(f.refusals.Load()), "", verdict("none", f.refusals.Load() == 0))
	printCounts("Passes for each, in the first run", fmt.Sprint(b.small), fmt.Sprint(b.large),
		small[0].whole.trace.passes.dividedBy(b.small), large[0].whole.trace.passes.dividedBy(b.large))
	return f.rest(ctx)
}

// shares is the cost of an upgrade for each control plane.
type shares struct {
	whole               cost
	writes, cpu, passes float64
	// restingCPU is what a control plane costs at rest, in as long as the upgrade took. Under a budget that time grows with the fleet.
	restingCPU float64
}

func (f *fleet) costsForEach(ctx context.Context, runs int) (all []shares, err error) {
	size := len(f.clusters)
	for range runs {
		if err := f.restart(ctx, lab.Keelson, size); err != nil {
			return nil, err
		}
		cores, err := f.coresAtRest(ctx)
		if err != nil {
			return nil, err
		}
		f.version.Minor++
		c, err := f.upgrade(ctx, f.clusters)
		if err != nil {
			return nil, err
		}
		each := func(total float64) float64 { return total / float64(size) }
		all = append(all, shares{
			whole: c, writes: each(float64(len(c.writes))), cpu: each(c.controllerCPU), passes: each(c.passes), restingCPU: each(cores * c.wall.Seconds()),
		})
	}
	return all, nil
}
