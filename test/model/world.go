// Package model checks the planner in a small world of Machines and etcd members. The world is the truth.
// The planner sees only the Observation that an observer could take of it, and the invariants are judged on the truth.
package model

import (
	"fmt"
	"slices"

	"github.com/keelson/keelson/internal/plan"
)

// ailment is what is wrong with a Machine.
type ailment uint8

const (
	well ailment = iota
	hostDown
	// etcdDown leaves the Pods looking Ready.
	etcdDown
	podDown
	nodeNotReady
	joinFailed
	noHost
)

var ailmentNames = [...]string{"", "host-down", "etcd-down", "pod-down", "node-not-ready", "join-failed", "no-host"}

// membership is how far a Machine has come in etcd. With external etcd it goes from outside to voter in one move.
type membership uint8

const (
	outside membership = iota
	nameless
	learner
	voter
	removed
)

var membershipNames = [...]string{"no-member", "nameless-learner", "learner", "voter", "member-removed"}

// life is how far a Machine's deletion has come.
type life uint8

const (
	running life = iota
	draining
	drained
	released
	// gone is a Machine that no longer exists and has left a member behind.
	gone
)

var lifeNames = [...]string{"", "draining", "drained", "released", "gone"}

type machine struct {
	// id is zero in an unused place.
	id       uint8
	revision revision
	member   membership
	life     life
	ailment  ailment
	hasNode  bool
	leader   bool
	// first marks the Machine that runs kubeadm init, until the status says that init has finished.
	first bool
	// flagged is a MachineHealthCheck's request for remediation, and requested its owner's.
	flagged, requested bool
	// young and fresh last from its creation, and from the last change in its health, until time passes.
	young, fresh bool
	// replaces is true if it was created for the remediation that is on record.
	replaces bool
	// expiring is true once its certificates are due.
	expiring bool
	// tries counts the remediations in a row that led to it, where there is a limit. justTried lasts until time passes.
	tries     uint8
	justTried bool
	// slowHost is true if it is young only because its host came late.
	slowHost bool
	// unreported is true of a host that runs, and that its provider shows no sign of.
	unreported bool
	// unstamped is true of a Machine that upstream made, until it records a revision.
	unstamped bool
	presence  presence
	departure
}

func (m machine) name() string   { return machineNames[m.id] }
func (m machine) exists() bool   { return m.life != gone }
func (m machine) deleting() bool { return m.life != running && m.life != gone }
func (m machine) listed() bool   { return m.member != outside && m.member != removed }
func (m machine) joined() bool   { return m.member == voter && m.hasNode }
func (m machine) joining() bool  { return m.life == running && !m.joined() }

// answers reports whether its etcd process runs.
func (m machine) answers() bool {
	return m.exists() && m.member >= learner && m.member != removed && m.ailment != hostDown && m.ailment != etcdDown
}

// installing reports whether kubeadm still runs on it. Deleting the Machine does not stop that.
func (m machine) installing() bool {
	return m.exists() && !m.joined() && m.member != removed && m.ailment != joinFailed && m.ailment != hostDown && m.ailment != noHost
}

func (m machine) podsReady() bool {
	return m.joined() && m.ailment != hostDown && m.ailment != podDown
}

func (m machine) nodeReady() bool {
	return m.hasNode && m.ailment != hostDown && m.ailment != nodeNotReady
}

func (m machine) serves() bool { return m.podsReady() && m.answers() && !m.apiStopped }

func idOf(name string) uint8 {
	return machineIDs[name]
}

var machineIDs = func() map[string]uint8 {
	ids := map[string]uint8{}
	for id, name := range machineNames {
		ids[name] = uint8(id)
	}
	return ids
}()

var machineNames = func() (names [256]string) {
	for i := range names {
		names[i] = fmt.Sprintf("m%d", i)
	}
	return names
}()

// obstacle is what, apart from the control plane's own spec, stands in the way of a rollout.
type obstacle uint8

const (
	onHold obstacle = 1 << iota
	windowClosed
	peerHasSlot
	peerStalled
	policyUnreadable
	frozen
	stageTroubled
)

const blockerID = 200

// maxMachines leaves room above five replicas and a surge for a planner that is at fault.
const maxMachines = 8

// controlPlane is what is stored in the control plane's own object. Any change to it voids a record that is on its way.
type controlPlane struct {
	record   record
	replicas uint8
	spec     revision
	// approved and expedited each have at most one, and lose it once the record says that it is spent.
	approved, expedited revisionSet
	// reported is what its status says about kubeadm init, as a plan.InitReport.
	reported            uint8
	paused              bool
	deleting, finalized bool
}

// world is one state. It is comparable, so that it can be a map's key.
type world struct {
	controlPlane
	// machines are oldest first.
	machines [maxMachines]machine
	history  history
	// inFlight is a write that has been decided and has yet to land.
	inFlight write
	// halfMade is true while there is an InfraMachine whose Machine was never created.
	halfMade bool
	// joinsBlocked is true while etcd has the learner with the ID blockerID.
	joinsBlocked bool
	rival        rival
	stages
	skips skips
	// wanted has the version of the Cluster's topology, if there is one.
	wanted revision

	// kubeadmConfig is the revision that the ConfigMap matches.
	kubeadmConfig revision
	obstacles     obstacle
	// The planner can see that a template is missing. That the provider refuses one shows only in a create or a dry run.
	noTemplate, refused revisionSet
	noCA                bool

	// initialized is true once Keelson has written down that kubeadm init finished. Others rely on that cluster from then on.
	initialized bool
	// unmarked is true from a loss of status until the Cluster's own says again that it is initialized.
	unmarked bool
	// These three are answers that do not come.
	unreachable, etcdUnknown, roleUnknown bool
	// management is true once the cluster runs Cluster API, which blocks the minor of the upgraded revision.
	management bool
	// justResumed and justRestored last from the end of a pause, and from a restore, until time passes.
	justResumed, justRestored bool

	// disturbed is true after any fault. Until then, creates and deletes are counted.
	disturbed        bool
	creates, deletes uint8
}

// version stands in for the object's resourceVersion. A Machine that takes the name on record changes nothing that is stored.
func (c controlPlane) version() controlPlane {
	c.record.next.id, c.record.remediated = min(c.record.next.id, 1), min(c.record.remediated, 1)
	c.record.stop.id = min(c.record.stop.id, 1)
	return c
}

func (c *controlPlane) report() plan.InitReport { return plan.InitReport(c.reported) }

// hasTime reports whether a Machine that has not joined is still within the time that a join may take.
func (w *world) hasTime(m machine) bool { return (m.young || w.justResumed) && !m.flagged }

// all returns the places in use, for changing.
func (w *world) all() []machine {
	n := 0
	for n < maxMachines && w.machines[n].id != 0 {
		n++
	}
	return w.machines[:n]
}

func (w *world) count(match func(machine) bool) (n int) {
	for _, m := range w.all() {
		if match(m) {
			n++
		}
	}
	return n
}

func (w *world) has(match func(machine) bool) bool { return slices.ContainsFunc(w.all(), match) }

func (w *world) size() int { return w.count(machine.exists) }

// byID returns nil if there is no such Machine.
func (w *world) byID(id uint8) *machine {
	if i := slices.IndexFunc(w.all(), func(m machine) bool { return m.id == id }); i >= 0 {
		return &w.machines[i]
	}
	return nil
}

// quorumWithout reports whether most voters would answer if one member, or with zero none, were not listed.
func (w *world) quorumWithout(id uint8) bool {
	voters := w.count(func(m machine) bool { return m.member == voter && m.id != id })
	return 2*w.count(func(m machine) bool { return m.member == voter && m.id != id && m.answers() }) > voters
}

// renumber names the Machines by their places, so that states which differ only in names are one.
func (w *world) renumber() {
	for _, id := range [...]*uint8{&w.record.remediated, &w.record.next.id, &w.inFlight.target, &w.inFlight.record.remediated, &w.inFlight.record.next.id, &w.record.stop.id, &w.inFlight.record.stop.id} {
		if *id != 0 && *id < unused {
			*id = uint8(slices.IndexFunc(w.all(), func(m machine) bool { return m.id == *id }) + 1)
		}
	}
	for i := range w.all() {
		w.machines[i].id = uint8(i + 1)
	}
}

func (w world) canonical() world {
	w.renumber()
	return w
}
