package main

import (
	"context"
	"fmt"

	"github.com/keelson/keelson/test/lab"
)

// scale upgrades a small fleet and then, once, a large one.
func (b bench) scale(ctx context.Context) error {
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
	steady, growth := target{0.8, 1.2}, atMost(float64(b.large)/float64(b.small))
	printHeading(fmt.Sprintf("Keelson upgrades simulated control planes of %d", b.replicas), "Figure", fmt.Sprint(b.small), fmt.Sprint(b.large), "Ratio", "Target")
	printComparison("Writes for each", small, large, steady, func(c shares) float64 { return c.writes })
	printComparison("Controller CPU for each, s", small, large, steady, func(c shares) float64 { return c.cpu })
	printComparison("Peak controller memory, MiB", small, large, growth, func(c shares) float64 { return c.whole.peakMiB })
	printComparison("Wall time, s", small, large, target{}, func(c shares) float64 { return c.whole.wall.Seconds() })
	return nil
}

// shares is the cost of an upgrade for each control plane.
type shares struct {
	whole       cost
	writes, cpu float64
}

func (f *fleet) costsForEach(ctx context.Context, runs int) (all []shares, err error) {
	size := len(f.clusters)
	for range runs {
		if err := f.restart(ctx, lab.Keelson, size); err != nil {
			return nil, err
		}
		f.version.Minor++
		c, err := f.upgrade(ctx, f.clusters)
		if err != nil {
			return nil, err
		}
		all = append(all, shares{whole: c, writes: float64(len(c.writes)) / float64(size), cpu: c.controllerCPU / float64(size)})
	}
	return all, nil
}
