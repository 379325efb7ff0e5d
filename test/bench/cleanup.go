package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keelson/keelson/test/lab"
)

// footprint is what a manager holds on to.
type footprint struct{ goroutines, sockets, series int }

func (f footprint) least(other footprint) footprint {
	return footprint{min(f.goroutines, other.goroutines), min(f.sockets, other.sockets), min(f.series, other.series)}
}

// cleanup checks that a fleet that is deleted leaves nothing behind in the manager.
// Another fleet goes first, to start the watches and counters that all share.
func (b bench) cleanup(ctx context.Context) error {
	f, err := b.newFleet(ctx, 0)
	if err != nil {
		return err
	}
	if _, err := f.liveAndDie(ctx, b.small); err != nil {
		return err
	}
	before, err := b.steadyFootprint(ctx)
	if err != nil {
		return err
	}
	during, err := f.liveAndDie(ctx, b.small)
	if err != nil {
		return err
	}
	after, err := b.steadyFootprint(ctx)
	if err != nil {
		return err
	}
	printHeading(fmt.Sprintf("Keelson creates, upgrades and deletes %d simulated clusters", b.small), "Figure", "Before", "With them", "After", "Target")
	row := func(name string, before, during, after int) {
		printRow(name, fmt.Sprint(before), fmt.Sprint(during), fmt.Sprint(after), verdict("as before", after <= before))
	}
	row("Goroutines", before.goroutines, during.goroutines, after.goroutines)
	row("Sockets", before.sockets, during.sockets, after.sockets)
	row("Metric series", before.series, during.series, after.series)
	return nil
}

// liveAndDie returns the footprint from just before the clusters are deleted.
func (f *fleet) liveAndDie(ctx context.Context, size int) (footprint, error) {
	if err := f.growTo(ctx, size); err != nil {
		return footprint{}, err
	}
	f.version.Minor++
	if _, err := f.upgrade(ctx, f.clusters); err != nil {
		return footprint{}, err
	}
	during, err := f.footprint(ctx)
	err = errors.Join(err, inParallel(f.clusters, func(cluster *lab.Cluster) error { return cluster.Delete(ctx) }))
	f.clusters = nil
	return during, err
}

// steadyFootprint waits until the footprint has stopped shrinking.
func (b bench) steadyFootprint(ctx context.Context) (least footprint, err error) {
	const steady = 15 * time.Second
	var since time.Time
	err = b.await(ctx, 5*time.Minute, func() error {
		now, err := b.footprint(ctx)
		if err != nil {
			return err
		}
		if !since.IsZero() {
			now = now.least(least)
		}
		if now != least {
			least, since = now, time.Now()
		}
		if time.Since(since) < steady {
			return fmt.Errorf("the footprint still shrinks: %+v", now)
		}
		return nil
	})
	return least, err
}

func (b bench) footprint(ctx context.Context) (f footprint, err error) {
	process, err := b.process(string(b.Controller()))
	if err != nil {
		return f, err
	}
	files, err := process.FileDescriptorTargets()
	if err != nil {
		return f, err
	}
	f.sockets = len(slices.DeleteFunc(files, func(file string) bool { return !strings.HasPrefix(file, "socket:") }))
	scraped, err := b.scrape(ctx)
	f.goroutines = int(scraped.sum("go_goroutines"))
	for _, family := range scraped {
		f.series += len(family.GetMetric())
	}
	return f, err
}
