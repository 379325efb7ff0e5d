package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keelson/keelson/test/lab"
)

// rest measures admission and a restart on a fleet that has settled.
func (f *fleet) rest(ctx context.Context) error {
	if err := f.awaitCalm(ctx); err != nil {
		return err
	}
	printHeading(fmt.Sprintf("%d settled simulated control planes of %d", len(f.clusters), f.replicas), "Figure", "Keelson", "Target")
	return errors.Join(f.profiled(ctx, func() error { return f.timeAdmission(ctx) }), f.restartAtRest(ctx))
}

// awaitCalm waits for Cluster API's own controllers, which are still busy when the last control plane has settled.
func (b bench) awaitCalm(ctx context.Context) error {
	const busyCores = 0.25
	var before cost
	var since time.Time
	return b.await(ctx, 10*time.Minute, func() error {
		if time.Since(since) < quiet {
			return errors.New("the management API server stays busy")
		}
		now, err := b.spent()
		if err != nil {
			return err
		}
		cores, first := (now.serverCPU-before.serverCPU)/time.Since(since).Seconds(), since.IsZero()
		before, since = now, time.Now()
		if first || cores > busyCores {
			return fmt.Errorf("the management API server uses %.2f cores", cores)
		}
		return nil
	})
}

// restartAtRest counts the writes across a restart and a resync.
func (f *fleet) restartAtRest(ctx context.Context) error {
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
		passes := scraped.passes()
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
	for _, write := range writes {
		say("a write at rest: %+v", write)
	}
	printRow("Writes across a restart and a resync", fmt.Sprint(len(writes)), verdict("none", len(writes) == 0))
	printRow("Peak controller memory, MiB", number(spent.peakMiB), "")
	return nil
}

// coresAtRest returns how much of a core the controller uses while nothing changes.
func (b bench) coresAtRest(ctx context.Context) (float64, error) {
	// This is a whole number of rounds, of both Cluster API's health probes and the heartbeats.
	const span = 20 * time.Second
	before, beforeErr := b.controllerSpent()
	select {
	case <-ctx.Done():
	case <-time.After(span):
	}
	after, err := b.controllerSpent()
	return (after.controllerCPU - before.controllerCPU) / span.Seconds(), errors.Join(beforeErr, err, ctx.Err())
}
