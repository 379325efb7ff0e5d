// Package recovery checks the planner's restore, defragmentation and updates in place. Each has a small world of its own, because
// each breaks rules that hold everywhere in the world of package model: a restore destroys every Machine, and an update changes one's revision.
package recovery

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/internal/plan"
)

// invariant names a rule by its number in docs/contributing/safety.md.
type invariant string

const (
	converges      invariant = "16 (convergence)"
	consent        invariant = "24 (consent)"
	fenced         invariant = "25 (fence)"
	proven         invariant = "26 (proof)"
	specHeld       invariant = "27 (spec held)"
	oneMember      invariant = "28 (defragmentation)"
	disarmsInRoom  invariant = "29 (alarms)"
	stagedFirst    invariant = "31 (staged first)"
	workersKept    invariant = "32 (workers)"
	oneNodeDown    invariant = "35 (one node)"
	truthfulRecord invariant = "36 (true record)"
	failureStops   invariant = "37 (failure stops)"
)

type planner func(plan.Observation) plan.Decision

type violation struct {
	invariant invariant
	detail    string
	// events lead to it.
	events []string
}

func (v *violation) String() string {
	return fmt.Sprintf("invariant %s is broken: %s, after\n  %s", v.invariant, v.detail, strings.Join(v.events, "\n  "))
}

// moves collects what can happen in one state, and what is wrong with that state.
type moves[World comparable] struct {
	from           World
	events, faults []event[World]
	violation      *violation
}

type event[World comparable] struct {
	name  string
	after World
}

func (m *moves[World]) add(to *[]event[World], possible bool, name string, change func(*World)) {
	if !possible {
		return
	}
	after := m.from
	if change(&after); after != m.from {
		*to = append(*to, event[World]{name, after})
	}
}

func (m *moves[World]) event(possible bool, name string, change func(*World)) {
	m.add(&m.events, possible, name, change)
}

func (m *moves[World]) fault(possible bool, name string, change func(*World)) {
	m.add(&m.faults, possible, name, change)
}

func (m *moves[World]) forbid(broken bool, rule invariant, detail string) {
	if broken && m.violation == nil {
		m.violation = &violation{invariant: rule, detail: detail}
	}
}

// explore visits every state that up to maxFaults faults can reach. No run without faults may cycle.
func explore[World comparable](start World, maxFaults int, expand func(*moves[World])) (states int, found *violation) {
	type visit struct {
		faultsLeft int
		onPath     bool
	}
	seen := map[World]visit{}
	var search func(World, int) *violation
	search = func(w World, faultsLeft int) *violation {
		if before, known := seen[w]; known && before.faultsLeft >= faultsLeft {
			if before.onPath && before.faultsLeft == faultsLeft {
				return &violation{invariant: converges, detail: "the last events repeat for ever"}
			}
			return nil
		}
		seen[w] = visit{faultsLeft, true}
		m := moves[World]{from: w}
		if expand(&m); m.violation != nil {
			return m.violation
		}
		for i, e := range slices.Concat(m.events, m.faults) {
			left := faultsLeft
			if i >= len(m.events) {
				left--
			}
			if left < 0 {
				break
			}
			if found := search(e.after, left); found != nil {
				found.events = slices.Insert(found.events, 0, e.name)
				return found
			}
		}
		seen[w] = visit{faultsLeft, false}
		return nil
	}
	for faults := 0; faults <= maxFaults && found == nil; faults++ {
		found = search(start, faults)
	}
	return len(seen), found
}

// age is how long ago something happened. Some of the planner's timers run out in minutes, and all in hours.
type age uint8

const (
	never age = iota
	justNow
	minutes
	hours
)

var now = time.Date(2026, time.March, 4, 12, 0, 0, 0, time.UTC)

func (a age) time() time.Time {
	return [...]time.Time{{}, now, now.Add(-2 * time.Minute), now.Add(-2 * time.Hour)}[a]
}

func (a *age) grow(to age) {
	if *a != never {
		*a = max(*a, to)
	}
}

func backdate(t *time.Time, to age) {
	if t.After(to.time()) {
		*t = to.time()
	}
}

var version = semver.MustParse("1.33.0")

func revision(name string) plan.Revision {
	return plan.Revision{Name: name, Version: version, CertificateValidity: 365 * 24 * time.Hour}
}

// newObservation is that of an initialized control plane, with no Machine yet.
func newObservation(replicas int, record plan.Record) plan.Observation {
	return plan.Observation{
		Now: now, Name: "ns/this", Replicas: replicas, MaxSurge: 1, Record: record,
		Past: plan.Past{UID: "this", Reported: plan.InitDone, ClusterInitialized: true}, KubeadmConfig: plan.ConfigSynced,
	}
}

func healthyMachine(name, revision string, created age) plan.Machine {
	return plan.Machine{
		Name: name, Node: name, Revision: revision, Version: version, Complete: true, Hooked: true, Components: plan.Healthy, NodeReady: plan.Healthy,
		Created: created.time(), Provisioned: created.time(), HealthySince: created.time(), UnhealthySince: now,
	}
}
