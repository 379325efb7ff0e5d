package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keelson/keelson/test/lab"
)

// scale upgrades a small fleet and then, once, a large one, on which it also measures rest and admission.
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

	printHeading(fmt.Sprintf("%d settled control planes", b.large), "Figure", "Keelson", "Target")
	return errors.Join(f.timeAdmission(ctx), f.rest(ctx))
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

// rest counts the writes across a restart and a resync.
func (f *fleet) rest(ctx context.Context) error {
	const resync = 20 * time.Second
	log, err := f.FollowWrites()
	if err != nil {
		return err
	}
	if err := f.restart(ctx, lab.Keelson, len(f.clusters), fmt.Sprint("--sync-period=", resync)); err != nil {
		return err
	}
	var first *float64
	if err := f.await(ctx, 10*resync, func() error {
		scraped, err := f.scrape(ctx)
		if err != nil {
			return err
		}
		passes := scraped.sum("controller_runtime_reconcile_total", "kubeadmcontrolplane")
		if first == nil {
			first = &passes
		}
		if passes-*first < float64(2*len(f.clusters)) {
			return errors.New("no resync has reached every control plane")
		}
		return nil
	}); err != nil {
		return err
	}
	writes, err := f.awaitQuiet(ctx, log)
	if err != nil {
		return err
	}
	spent, err := f.spent()
	if err != nil {
		return err
	}
	printRow("Writes across a restart and a resync", fmt.Sprint(len(writes)), verdict("none", len(writes) == 0))
	printRow("Peak controller memory, MiB", number(spent.peakMiB), "")
	return nil
}
