package model

import (
	"github.com/keelson/keelson/internal/plan"
)

// These IDs stand for names that no Machine has.
const (
	// unused is the name that the planner is offered for its next Machine, and unborn that name once it is on record.
	unused = 253
	unborn = 254
	// departed is a remediated Machine that no longer exists.
	departed = 255
)

// record is the stored plan.Record, with its times reduced to what the planner can tell apart.
type record struct {
	origin                  origin
	sawInit                 bool
	admitted, pending       revision
	hasAdmitted, hasPending bool
	waiting, claim          bool
	remediated, retries     uint8
	slot                    slot
	next                    nextMachine
	arrived                 arrival
	stop                    stop
	withdrawn               withdrawal
	// These two are true only of a record on its way.
	spendsApproved, spendsExpedited bool
}

// origin says which object a record was written on.
type origin uint8

const (
	noOrigin origin = iota
	thisObject
	earlierObject
)

var uids = [...]string{noOrigin: "", thisObject: "this", earlierObject: "earlier"}

type slot struct {
	held, overdue, nodesReady bool
	// foreign is true of a slot that came with an old copy of the control plane. The planner is not told.
	foreign  bool
	revision revision
	due      uint8
}

type nextMachine struct {
	// id is zero if no name is on record.
	id       uint8
	revision revision
	first    bool
	// abandoned is true once the create is given up, and lapsed once time has passed since.
	abandoned, lapsed bool
}

func (r record) planned() (planned plan.Record) {
	planned.Origin, planned.Claim = plan.Origin{UID: uids[r.origin], Initialized: r.sawInit}, r.claim
	planned.Arrived, planned.Stop = r.arrived.planned(), r.stop.planned()
	planned.Withdrawn = r.withdrawn.planned()
	if r.hasAdmitted {
		planned.Admitted = r.admitted.String()
	}
	if r.hasPending {
		planned.Pending = r.pending.String()
	}
	if r.waiting {
		planned.WaitingSince = justNow
	}
	if r.remediated != 0 {
		planned.Remediation = plan.Remediation{Machine: machineNames[r.remediated], At: justNow, Retries: int(r.retries)}
	}
	if r.slot.held {
		planned.Replacement = plan.Replacement{Started: when(!r.slot.overdue), Revision: r.slot.revision.String(), Due: int(r.slot.due), NodesReady: r.slot.nodesReady}
	}
	if r.next.id != 0 {
		planned.NextMachine = plan.NextMachine{Name: machineNames[r.next.id], Revision: r.next.revision.String(), Init: r.next.first}
	}
	if r.next.abandoned {
		planned.NextMachine.Abandoned = when(!r.next.lapsed)
	}
	return planned
}

func recordOf(planned plan.Record) record {
	r := record{
		sawInit: planned.Origin.Initialized, waiting: !planned.WaitingSince.IsZero(), claim: planned.Claim,
		remediated: idOf(planned.Remediation.Machine), retries: uint8(planned.Remediation.Retries), arrived: arrivalOf(planned.Arrived),
		stop: stopOf(planned.Stop), spendsApproved: planned.Approved.Spent, spendsExpedited: planned.Expedited.Spent,
		withdrawn: withdrawalOf(planned.Withdrawn),
	}
	for o, uid := range uids {
		if uid == planned.Origin.UID {
			r.origin = origin(o)
		}
	}
	r.admitted, r.hasAdmitted = revisionOf(planned.Admitted)
	r.pending, r.hasPending = revisionOf(planned.Pending)
	if p := planned.Replacement; p != (plan.Replacement{}) {
		r.slot = slot{held: true, overdue: p.Started.Equal(longAgo), nodesReady: p.NodesReady, due: uint8(p.Due)}
		r.slot.revision, _ = revisionOf(p.Revision)
	}
	if p := planned.NextMachine; p.Name != "" {
		r.next = nextMachine{id: idOf(p.Name), first: p.Init, abandoned: !p.Abandoned.IsZero(), lapsed: p.Abandoned.Equal(longAgo)}
		r.next.revision, _ = revisionOf(p.Revision)
	}
	return r
}

// forget replaces the ID of a Machine that no longer exists, since the next Machine may get that ID.
func (r *record) forget(id uint8) {
	if r.remediated == id {
		r.remediated = departed
	}
	if r.stop.id == id {
		r.stop = stop{id: departed}
	}
	if r.next.id == id {
		r.next.id = unborn
	}
}

// store writes the record on the control plane.
func (w *world) store(r record) {
	if r.remediated != w.record.remediated {
		for i := range w.all() {
			w.machines[i].replaces = false
		}
	}
	if r.next.id != unborn && w.inFlight.creates() {
		// The create that is on its way now has a name that nobody remembers.
		w.inFlight.target = 0
	}
	if r.next.id == unused {
		r.next.id = unborn
	}
	if r.spendsApproved {
		w.approved = 0
	}
	if r.spendsExpedited {
		w.expedited = 0
	}
	r.spendsApproved, r.spendsExpedited = false, false
	r.slot.foreign = w.record.slot.foreign && r.slot.overdue
	w.record, w.initialized = r, w.initialized || r.sawInit
}
