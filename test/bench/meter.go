package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/procfs"

	"github.com/keelson/keelson/test/lab"
)

// quiet is how long the controller must write nothing to count as done.
const quiet = 6 * time.Second

// cost is what some work took. CPU is in seconds.
type cost struct {
	wall                               time.Duration
	controllerCPU, serverCPU, otherCPU float64
	// peakMiB is the controller's largest resident size since it started.
	peakMiB float64
	writes  []lab.Write
	// allWrites counts every client's, Cluster API's own controllers among them.
	allWrites float64
	// passes counts the controller's reconciles of control planes, and workloadRequests its requests to workload clusters' API servers.
	passes, workloadRequests float64
	trace                    trace
}

// measure times work. The other figures also cover what the controller writes in its wake.
func (b bench) measure(ctx context.Context, work func() error) (cost, error) {
	log, err := b.FollowWrites()
	if err != nil {
		return cost{}, err
	}
	servedBefore, err := b.writesServed(ctx)
	if err != nil {
		return cost{}, err
	}
	countedBefore, err := b.scrape(ctx)
	if err != nil {
		return cost{}, err
	}
	before, err := b.spent()
	if err != nil {
		return cost{}, err
	}
	endTrace, err := b.startTrace()
	if err != nil {
		return cost{}, err
	}
	start := time.Now()
	if err := work(); err != nil {
		return cost{}, err
	}
	wall := time.Since(start)
	writes, err := b.awaitQuiet(ctx, log)
	if err != nil {
		return cost{}, err
	}
	after, spentErr := b.spent()
	counted, countErr := b.scrape(ctx)
	traced, traceErr := endTrace()
	served, err := b.writesServed(ctx)
	return cost{
		wall: wall, writes: writes, trace: traced, allWrites: served - servedBefore, peakMiB: after.peakMiB,
		passes: counted.passes() - countedBefore.passes(), workloadRequests: b.workloadRequests(counted) - b.workloadRequests(countedBefore),
		controllerCPU: after.controllerCPU - before.controllerCPU, serverCPU: after.serverCPU - before.serverCPU, otherCPU: after.otherCPU - before.otherCPU,
	}, errors.Join(spentErr, countErr, traceErr, err)
}

func (b bench) awaitQuiet(ctx context.Context, log *lab.WriteLog) (all []lab.Write, err error) {
	last := time.Now()
	err = b.await(ctx, 10*time.Minute, func() error {
		writes, err := log.Next()
		if len(writes) > 0 {
			all, last = append(all, writes...), time.Now()
		}
		if time.Since(last) < quiet {
			err = errors.Join(err, errors.New("the controller keeps writing"))
		}
		return err
	})
	return all, err
}

func (b bench) process(name string) (procfs.Proc, error) {
	pid, err := b.PID(name)
	if err != nil {
		return procfs.Proc{}, err
	}
	return procfs.NewProc(pid)
}

func (b bench) controllerSpent() (c cost, _ error) {
	process, err := b.process(string(b.Controller()))
	if err != nil {
		return c, err
	}
	stat, statErr := process.Stat()
	status, statusErr := process.NewStatus()
	return cost{controllerCPU: stat.CPUTime(), peakMiB: float64(status.VmHWM) / (1 << 20)}, errors.Join(statErr, statusErr)
}

// spent returns what the lab's processes have used since they started.
func (b bench) spent() (c cost, err error) {
	if c, err = b.controllerSpent(); err != nil {
		return c, err
	}
	for name, total := range map[string]*float64{
		"kube-apiserver": &c.serverCPU,
		"etcd":           &c.otherCPU, "kube-controller-manager": &c.otherCPU, "core": &c.otherCPU, "bootstrap": &c.otherCPU, "infrastructure": &c.otherCPU,
	} {
		process, err := b.process(name)
		if err != nil {
			return c, err
		}
		stat, err := process.Stat()
		if err != nil {
			return c, err
		}
		*total += stat.CPUTime()
	}
	return c, nil
}

// restart gives a controller a fresh process, and waits until it has taken over so many clusters and has nothing more to write.
func (b bench) restart(ctx context.Context, controller lab.Controller, clusters int, args ...string) error {
	log, err := b.FollowWrites()
	if err != nil {
		return err
	}
	if err := b.connect(ctx, controller, clusters, args...); err != nil {
		return err
	}
	_, err = b.awaitQuiet(ctx, log)
	return err
}

// connect gives a controller a fresh process, and waits until it is connected to so many clusters.
func (b bench) connect(ctx context.Context, controller lab.Controller, clusters int, args ...string) error {
	if b.profiles != "" {
		args = append(args, "--profiler-address="+b.ProfilerAddress())
	}
	if b.trace {
		args = append(args, traceFlags...)
	}
	if err := b.SwapController(ctx, controller, args...); err != nil {
		return err
	}
	return b.await(ctx, 5*time.Minute, func() error {
		scraped, err := b.scrape(ctx)
		if connected := scraped.sum("capi_cluster_cache_connection_up"); int(connected) < clusters {
			return errors.Join(fmt.Errorf("%s is connected to %v of %d clusters", controller, connected, clusters), err)
		}
		return err
	})
}
