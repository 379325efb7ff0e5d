package model

import (
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

const ownName = "default/model"

// rival is a second control plane that wants the policy's only slot. The same planner decides for it, and each of
// its writes lands some time after the reading behind it. Once it has the slot, its rollout is a single event.
type rival struct {
	wants bool
	// winsTies is true if its name comes first.
	winsTies bool
	record   record
	// inFlight is the record that it has decided on, if writing is true.
	inFlight record
	writing  bool
}

func (r rival) name() string {
	if r.winsTies {
		return "default/a-rival"
	}
	return "default/z-rival"
}

// asPeer returns a record as other control planes see it. Its place in the queue counts only while its status says that it queues.
func (r record) asPeer(name string, policies []policy.Policy, queues bool) plan.Peer {
	planned := r.planned()
	peer := plan.Peer{Name: name, Policies: policies, Started: planned.Replacement.Started, Claims: planned.Claim}
	if queues {
		peer.WaitingSince = planned.WaitingSince
	}
	return peer
}

func (v *moves) rivalFaults() {
	if v.from.rival.wants {
		return
	}
	atRest := record{origin: thisObject, sawInit: true, hasAdmitted: true, pending: reconfigured, hasPending: true}
	v.emit(fault, 0, "a rival that wins ties wants the slot", func(w *world) { w.rival = rival{wants: true, winsTies: true, record: atRest} })
	v.emit(fault, 0, "a rival that loses ties wants the slot", func(w *world) { w.rival = rival{wants: true, record: atRest} })
}

func (v *moves) rivalEvents() {
	w := &v.from
	v.forbid(w.rival.record.slot.held && w.record.slot.held, obeysHolds, "two control planes have the only slot")
	switch {
	case !w.rival.wants:
	case w.rival.record.slot.held:
		v.emit(certain, 0, "the rival finishes", func(w *world) { w.rival = rival{} })
	case w.rival.writing:
		v.emit(certain, 0, "the rival's write lands", func(w *world) {
			w.rival.record, w.rival.inFlight, w.rival.writing = w.rival.inFlight, record{}, false
		})
	default:
		if d := v.next(v.rivalObservation()); plan.Does[plan.UpdateRecord](d) {
			v.emit(certain, 0, "the rival decides", func(w *world) { w.rival.inFlight, w.rival.writing = recordOf(d.Record), true })
		}
	}
}

// rivalObservation is that of one healthy Machine, with an approved change.
func (v *moves) rivalObservation() plan.Observation {
	w := &v.from
	theirs := setup{replicas: 1, maxSurge: 1, spec: reconfigured, start: v.start, planner: v.planner}
	there := theirs.initial()
	there.record, there.approved = w.rival.record, only(reconfigured)
	seen := theirs.observe(&there)

	// While Keelson waits for a reply, its status is the one that it wrote before.
	queues := w.inFlight.awaited || (v.decision.Held != nil && plan.GateOf(v.decision.Held.Reason).Queues)
	seen.Name, seen.Fleet.Peers = w.rival.name(), []plan.Peer{w.record.asPeer(ownName, seen.Fleet.Policies, queues && !w.paused)}
	return seen
}
