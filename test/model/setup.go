package model

import (
	"fmt"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

// planner is the pure functions of package plan, or faulty ones made from them.
type planner struct {
	next           func(plan.Observation) plan.Decision
	admittedSource func(*plan.Observation) int
	stamp          func(*plan.Observation, plan.Machine) string
}

var realPlanner = planner{next: plan.Next, admittedSource: (*plan.Observation).AdmittedSource, stamp: (*plan.Observation).Stamp}

// beginning is what there is when a story starts.
type beginning uint8

const (
	// settled is Machines at the original revision, which Keelson has built.
	settled beginning = iota
	fromNothing
	// fromUpstream is the same Machines as upstream's controller left them, and midUpstream has one more, at the spec's revision.
	fromUpstream
	midUpstream
)

var beginningNames = [...]string{"", "from-nothing", "from-upstream", "mid-upstream"}

// setup is what does not change during one exploration.
type setup struct {
	replicas, maxSurge int
	externalEtcd       bool
	// start is that of a policy which also has a window, one slot, a soak and a deadline. Empty is no policy.
	start v1alpha1.Start
	// spec is what the owner asks for at the beginning.
	spec      revision
	beginning beginning
	// noHealthCheck leaves out the MachineHealthCheck, and with it the faults that only it can repair.
	noHealthCheck bool
	limitsRetries bool
	staged        bool
	graceful      bool
	hasWorkers    bool
	hasTopology   bool

	// hazards are the kinds of fault that can strike, and focus is the name of that choice.
	hazards hazard
	focus   string

	planner
	// resumed, if set, is the state to start from.
	resumed *world
}

func (s *setup) String() string {
	return fmt.Sprintf("replicas=%d,maxSurge=%d,spec=%s", s.replicas, s.maxSurge, s.spec) + words(",",
		word{s.start != "", "start=" + string(s.start)}, word{s.externalEtcd, "external-etcd"}, word{s.beginning != settled, beginningNames[s.beginning]},
		word{s.noHealthCheck, "no-health-check"}, word{s.focus != "", "focus=" + s.focus})
}

func (s *setup) initial() world {
	if s.resumed != nil {
		return *s.resumed
	}
	w := world{controlPlane: controlPlane{replicas: uint8(s.replicas), spec: s.spec}, wanted: s.spec}
	if s.beginning == fromNothing {
		w.noCA = true
		return w
	}
	w.initialized, w.reported = true, uint8(plan.InitDone)
	for i := range s.replicas {
		w.machines[i] = machine{id: uint8(i + 1), member: voter, hasNode: true, unstamped: s.beginning != settled}
	}
	switch s.beginning {
	case settled:
		w.record = record{origin: thisObject, sawInit: true, hasAdmitted: true}
		w.history.save(original)
	case midUpstream:
		w.machines[s.replicas] = machine{id: uint8(s.replicas + 1), revision: s.spec, young: true, unstamped: true}
		w.kubeadmConfig, w.creates = s.spec, 1
	case fromNothing, fromUpstream:
	}
	s.settle(&w)
	return w
}

func (s *setup) quorate(w *world) bool {
	return s.externalEtcd || w.quorumWithout(0)
}

// apiUp reports whether an API server works, whether or not Keelson can reach it.
func (s *setup) apiUp(w *world) bool {
	return s.quorate(w) && w.has(func(m machine) bool { return m.member == voter && m.answers() && !m.apiStopped })
}

// settle applies what follows at once from any change, and forgets what can no longer matter.
func (s *setup) settle(w *world) {
	kept := 0
	for _, m := range w.all() {
		if m.life == gone && (s.externalEtcd || !m.listed() || !w.initialized || w.deleting) {
			w.record.forget(m.id)
			w.inFlight.record.forget(m.id)
			if w.inFlight.target == m.id {
				w.inFlight = write{}
			}
			continue
		}
		m.leader = m.leader && m.member == voter && m.answers()
		m.justDeleted = s.graceful && (m.life == running || (m.justDeleted && m.life < released))
		m.young = m.young && !m.joined()
		m.slowHost = m.slowHost && m.young
		m.first = m.first && w.report() != plan.InitDone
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
	w.justResumed = w.justResumed && w.has(func(m machine) bool { return !m.joined() || m.ailment != well })
	if w.disturbed {
		w.creates, w.deletes = 0, 0
	}
}
