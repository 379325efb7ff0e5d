// Command bench measures Keelson, alone and beside upstream's manager. See docs/performance.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/keelson/keelson/test/lab"
)

type options struct {
	runs                int
	fleet, small, large int
	replicas            int32
	profiles            string
	trace               bool
	bootStage, slowBoot time.Duration
	hostDelay           time.Duration
}

// bench is one part's lab.
type bench struct {
	*lab.Lab
	options
}

type part struct {
	lab     lab.Options
	measure func(bench, context.Context) error
}

var parts = map[string]part{
	"fleet":    {lab.Options{Nodes: lab.Simulated}, bench.compareFleets},
	"nodes":    {lab.Options{Nodes: lab.Kubeadm}, bench.compareOnRealNodes},
	"inplace":  {lab.Options{Nodes: lab.Kubeadm}, bench.compareFlagChanges},
	"stop":     {lab.Options{Nodes: lab.Kubeadm}, bench.stopAPIServers},
	"snapshot": {lab.Options{Nodes: lab.Kubeadm}, bench.compareSnapshots},
	"scale":    {lab.Options{Nodes: lab.Simulated}, bench.scale},
	"boot":     {lab.Options{Nodes: lab.Simulated}, bench.compareSlowBoots},
	"outage":   {lab.Options{Nodes: lab.Simulated, PlainLists: true}, bench.outage},
	"cleanup":  {lab.Options{Nodes: lab.Simulated}, bench.cleanup},
	"sizes":    {lab.Options{Nodes: lab.Simulated}, bench.sizes},
	"policies": {lab.Options{Nodes: lab.Simulated}, bench.idlePolicies},
}

var controllers = []lab.Controller{lab.Upstream, lab.Keelson}

func main() {
	var o options
	pflag.IntVar(&o.runs, "runs", 3, "how often each comparison is run")
	pflag.IntVar(&o.fleet, "fleet", 50, "control planes in the part fleet")
	pflag.IntVar(&o.small, "small", 20, "control planes in the parts outage, cleanup and policies, and at the start of scale and sizes")
	pflag.IntVar(&o.large, "large", 200, "control planes at the end of the parts scale and sizes")
	pflag.Int32Var(&o.replicas, "replicas", 3, "Machines in each simulated control plane")
	pflag.DurationVar(&o.bootStage, "boot-stage", time.Second, "how long each of a simulated machine's four boot stages takes")
	pflag.DurationVar(&o.slowBoot, "slow-boot", 10*time.Minute, "how long the Machine of the part boot takes in all")
	pflag.DurationVar(&o.hostDelay, "host-delay", 3*time.Minute, "what the part inplace adds to each new host, in its second comparison")
	pflag.StringVar(&o.profiles, "profiles", "", "a directory for the CPU and heap profiles of each simulated upgrade, and of admission; taking them costs CPU")
	pflag.BoolVar(&o.trace, "trace", false, "count by kind the requests of the part boot and the passes of scale, from a verbose log that costs CPU")
	pflag.Parse()
	chosen, known := parts[pflag.Arg(0)]
	if !known || pflag.NArg() != 1 {
		fmt.Fprintf(os.Stderr, "bench: name one part of %v\n", slices.Sorted(maps.Keys(parts)))
		os.Exit(2)
	}
	if min(o.runs, o.fleet, int(o.replicas)) < 1 || o.small < 2 || o.large < o.small {
		fmt.Fprintln(os.Stderr, "bench: --runs, --fleet and --replicas must be at least 1, --small at least 2, and --large at least --small")
		os.Exit(2)
	}
	chosen.lab.Controller, chosen.lab.BootStage = lab.Keelson, o.bootStage
	os.Exit(lab.Run(chosen.lab, func(ctx context.Context, l *lab.Lab) error {
		say("%s, on %d cores (%s) with %s", pflag.Arg(0), runtime.NumCPU(), runtime.GOARCH, runtime.Version())
		return errors.Join(chosen.measure(bench{l, o}, ctx), l.Crashed())
	}))
}

// say reports progress. Results go to standard output.
func say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "bench %s: %s\n", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

// await polls until check has nothing left to complain of.
func (b bench) await(ctx context.Context, patience time.Duration, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for tick := time.Tick(250 * time.Millisecond); ; <-tick {
		complaint := check()
		if complaint == nil {
			return nil
		}
		if err := errors.Join(ctx.Err(), b.Crashed()); err != nil {
			return errors.Join(complaint, err)
		}
	}
}
