package model

import (
	"cmp"
	"flag"
	"maps"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/keelson/keelson/internal/plan"
)

var (
	full   = flag.Bool("full", false, "explore to the full bound, and take more random walks")
	faults = flag.Int("faults", -1, "explore with this many faults; choose the setups with -run")
	seed   = flag.Uint64("seed", 1, "seed of the random walks")
)

func TestMain(m *testing.M) {
	// The planner makes much short-lived garbage, and most explorations keep little else.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(4 << 30)
	m.Run()
}

// tally sums up the explorations of one focus.
type tally struct {
	states  int
	byBound map[int]int
}

func TestExplore(t *testing.T) {
	var mu sync.Mutex
	total, tallies := 0, map[string]tally{}
	t.Cleanup(func() {
		for _, focus := range slices.Sorted(maps.Keys(tallies)) {
			t.Logf("%s: %d states; setups by number of faults: %v", focus, tallies[focus].states, tallies[focus].byBound)
		}
		t.Logf("%d states explored in all", total)
	})
	for _, s := range setups() {
		bound := s.quick
		switch {
		case *faults >= 0:
			bound = *faults
		case *full:
			bound = s.full
		}
		t.Run(s.String(), func(t *testing.T) {
			t.Parallel()
			states, found := explore(&s.setup, bound)
			if found != nil {
				t.Fatalf("\n%s", found)
			}
			mu.Lock()
			defer mu.Unlock()
			focus := cmp.Or(s.focus, "everyday")
			sum, known := tallies[focus]
			if !known {
				sum.byBound = map[int]int{}
			}
			sum.states += states
			sum.byBound[bound]++
			tallies[focus], total = sum, total+states
			t.Logf("%d states with up to %s", states, plan.Count(bound, "fault"))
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
			events, found := walk(&s.setup, random, maxFaults)
			if found != nil {
				t.Errorf("with -seed=%d:\n%s", *seed, found)
				break
			}
			total += events
		}
	}
	t.Logf("%d walks with up to %d faults took %d events", walks*len(all), maxFaults, total)
}
