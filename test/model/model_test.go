package model

import (
	"flag"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

var (
	full   = flag.Bool("full", false, "explore to the full bound, and take more random walks")
	faults = flag.Int("faults", -1, "explore with this many faults; choose the setups with -run")
	seed   = flag.Uint64("seed", 1, "seed of the random walks")
)

// setups returns every combination of size, strategy, etcd, policy and story.
func setups() (all []*setup) {
	stories := []setup{
		{fromNothing: true},
		{spec: original},
		{spec: reconfigured},
		{spec: upgraded},
		{spec: neverJoins},
		{spec: neverJoins, noHealthCheck: true},
		{spec: neverReady, noHealthCheck: true},
		{spec: crashesPod, noHealthCheck: true},
		{spec: crashesPod, noHealthCheck: true, fromNothing: true},
	}
	for _, shape := range [][2]int{{1, 1}, {3, 1}, {3, 0}, {5, 1}, {5, 0}} {
		for _, externalEtcd := range []bool{false, true} {
			for _, start := range []v1alpha1.Start{"", v1alpha1.StartImmediately, v1alpha1.StartWithVersionChange, v1alpha1.StartOnApproval} {
				for _, s := range stories {
					s.replicas, s.maxSurge, s.externalEtcd, s.start, s.next = shape[0], shape[1], externalEtcd, start, plan.Next
					all = append(all, &s)
				}
			}
		}
	}
	return all
}

// faultBound is how many faults a setup is explored with. A policy and more replicas each multiply the states.
func faultBound(s *setup) int {
	large := s.replicas == 5 && s.start != ""
	switch {
	case *faults >= 0:
		return *faults
	case *full:
		return 2
	case !large || s.noHealthCheck:
		return 1
	}
	return 0
}

func TestExplore(t *testing.T) {
	var mu sync.Mutex
	total, byBound := 0, map[int]int{}
	t.Cleanup(func() { t.Logf("%d states explored in all; setups by number of faults: %v", total, byBound) })
	for _, s := range setups() {
		t.Run(s.String(), func(t *testing.T) {
			t.Parallel()
			states, found := explore(s, faultBound(s))
			if found != nil {
				t.Fatalf("\n%s", found)
			}
			mu.Lock()
			defer mu.Unlock()
			total += states
			byBound[faultBound(s)]++
			t.Logf("%d states with up to %s", states, plan.Count(faultBound(s), "fault"))
		})
	}
}

func TestRandomWalks(t *testing.T) {
	const maxFaults = 8
	walks, total := 5, 0
	if *full {
		walks = 100
	}
	all := setups()
	for i, s := range all {
		random := rand.New(rand.NewPCG(*seed, uint64(i)))
		for range walks {
			events, found := walk(s, random, maxFaults)
			if found != nil {
				t.Errorf("with -seed=%d:\n%s", *seed, found)
				break
			}
			total += events
		}
	}
	t.Logf("%d walks with up to %d faults took %d events", walks*len(all), maxFaults, total)
}
