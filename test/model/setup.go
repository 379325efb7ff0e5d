package model

import (
	"fmt"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

// planner is plan.Next, or a faulty one made from it.
type planner func(plan.Observation) plan.Step

// setup is what does not change during one exploration.
type setup struct {
	replicas, maxSurge int
	externalEtcd       bool
	// start is that of a policy which also has a window, one slot, a soak and a deadline. Empty is no policy.
	start v1alpha1.Start
	// spec is what the owner asks of Machines that are all at the original revision, or of none if fromNothing is set.
	spec        revision
	fromNothing bool
	// noHealthCheck leaves out the MachineHealthCheck, and with it the faults that only it can repair.
	noHealthCheck bool

	next planner
	// resumed, if set, is the state to start from.
	resumed *world
}

func (s *setup) String() string {
	text := fmt.Sprintf("replicas=%d,maxSurge=%d,spec=%s", s.replicas, s.maxSurge, s.spec)
	if s.start != "" {
		text += ",start=" + string(s.start)
	}
	return text + words(",", word{s.externalEtcd, "external-etcd"}, word{s.fromNothing, "from-nothing"}, word{s.noHealthCheck, "no-health-check"})
}

func (s *setup) initial() world {
	if s.resumed != nil {
		return *s.resumed
	}
	w := world{replicas: uint8(s.replicas), spec: s.spec}
	if s.fromNothing {
		return w
	}
	w.initialized, w.record.hasAdmitted = true, true
	for i := range s.replicas {
		w.machines[i] = machine{id: uint8(i + 1), member: voter, hasNode: true}
	}
	s.settle(&w)
	return w
}

func (s *setup) quorate(w *world) bool {
	return s.externalEtcd || w.quorumWithout(0)
}

// apiUp reports whether an API server works, whether or not Keelson can reach it.
func (s *setup) apiUp(w *world) bool {
	return w.initialized && s.quorate(w) && w.has(func(m machine) bool { return m.member == voter && m.answers() })
}

// settle applies what follows at once from any change, and forgets what can no longer matter.
func (s *setup) settle(w *world) {
	kept := 0
	for _, m := range w.all() {
		if m.life == gone && (s.externalEtcd || !m.listed() || !w.initialized || w.deleting) {
			if w.record.remediated == m.id {
				w.record.remediated = departed
			}
			if w.inFlight.target == m.id {
				w.inFlight = write{}
			}
			continue
		}
		m.leader = m.leader && m.member == voter && m.answers()
		m.young = m.young && !m.joined()
		m.fresh = m.fresh && m.joined() && m.life == running && (m.ailment != well || s.start != "")
		m.replaces = m.replaces && w.record.remediated != 0
		w.machines[kept] = m
		kept++
	}
	clear(w.machines[kept:])

	if !s.externalEtcd && w.quorumWithout(0) && !w.has(func(m machine) bool { return m.leader }) {
		// The oldest is the worst winner of an election, as it is the next to be replaced.
		for i, m := range w.all() {
			if m.member == voter && m.answers() {
				w.machines[i].leader = true
				break
			}
		}
	}
	if w.disturbed {
		w.creates, w.deletes = 0, 0
	}
}
