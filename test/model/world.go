// Package model checks the planner in a small world of Machines and etcd members. The world is the truth.
// The planner sees only the Observation that an observer could take of it, and the invariants are judged on the truth.
package model

import (
	"fmt"
	"slices"
)

// revision is one of the specs that an owner can write.
type revision uint8

const (
	original revision = iota
	reconfigured
	upgraded
	upgradedTwice
	// Machines of the last three never work.
	neverJoins
	neverReady
	crashesPod
)

var revisionNames = [...]string{"original", "reconfigured", "upgraded", "upgraded-twice", "never-joins", "never-ready", "crashes-pod"}

func (r revision) String() string { return revisionNames[r] }

func (r revision) minor() uint64 {
	switch r {
	case upgraded:
		return 34
	case upgradedTwice:
		return 35
	}
	return 33
}

func (r revision) defect() ailment {
	switch r {
	case neverJoins:
		return joinFailed
	case neverReady:
		return nodeNotReady
	case crashesPod:
		return podDown
	}
	return well
}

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
)

var ailmentNames = [...]string{"", "host-down", "etcd-down", "pod-down", "node-not-ready", "join-failed"}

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
	// first marks the Machine that runs kubeadm init.
	first bool
	// flagged is a MachineHealthCheck's request for remediation, and requested its owner's.
	flagged, requested bool
	// young and fresh last from its creation, and from the last change in its health, until time passes.
	young, fresh bool
	// replaces is true if it was created for the remediation that is on record.
	replaces bool
	// expiring is true once its certificates are due.
	expiring bool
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
	return m.exists() && !m.joined() && m.member != removed && m.ailment != joinFailed && m.ailment != hostDown
}

func (m machine) podsReady() bool {
	return m.joined() && m.ailment != hostDown && m.ailment != podDown
}

func (m machine) nodeReady() bool {
	return m.hasNode && m.ailment != hostDown && m.ailment != nodeNotReady
}

func (m machine) serves() bool { return m.podsReady() && m.answers() }

var machineNames = func() (names [256]string) {
	for i := range names {
		names[i] = fmt.Sprintf("m%d", i)
	}
	return names
}()

// departed stands in the record for a remediated Machine that no longer exists.
const departed = 255

// record is the stored plan.Record, with its times reduced to what the planner can tell apart.
type record struct {
	admitted, pending       revision
	hasAdmitted, hasPending bool
	waiting                 bool
	remediated              uint8
	slot                    slot
}

type slot struct {
	held, overdue, nodesReady bool
	revision                  revision
	due                       uint8
}

// obstacle is what, apart from the control plane's own spec, stands in the way of a rollout.
type obstacle uint8

const (
	onHold obstacle = 1 << iota
	windowClosed
	peerHasSlot
	peerStalled
	policyUnreadable
)

// maxMachines leaves room above five replicas and a surge for a planner that is at fault.
const maxMachines = 8

// world is one state. It is comparable, so that it can be a map's key.
type world struct {
	// machines are oldest first.
	machines [maxMachines]machine
	record   record
	// inFlight is a write that has been decided and has yet to land.
	inFlight write

	replicas       uint8
	spec, approved revision
	// kubeadmConfig is the revision that the ConfigMap matches.
	kubeadmConfig revision
	obstacles     obstacle

	initialized, unreachable bool
	// management is true once the cluster runs Cluster API, which blocks the minor of the upgraded revision.
	management          bool
	deleting, finalized bool

	// disturbed is true after any fault. Until then, creates and deletes are counted.
	disturbed        bool
	creates, deletes uint8
}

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

// admitted is the revision in force: the recorded one while the spec or a Machine bears it out, else the newest Machine's.
func (w *world) admitted() revision {
	r := w.record
	if r.hasAdmitted && (r.admitted == w.spec || w.has(func(m machine) bool { return m.exists() && m.revision == r.admitted })) {
		return r.admitted
	}
	return w.newest()
}

func (w *world) newest() revision {
	for _, m := range slices.Backward(w.all()) {
		if m.exists() {
			return m.revision
		}
	}
	return w.spec
}

func (w *world) outdated(m machine) bool {
	return m.expiring || (m.revision != w.spec && m.revision != w.admitted())
}

// canonical renumbers the Machines, so that states which differ only in names are one.
func (w world) canonical() world {
	var renamed [256]uint8
	renamed[departed] = departed
	for i, m := range w.all() {
		renamed[m.id], w.machines[i].id = uint8(i+1), uint8(i+1)
	}
	w.record.remediated, w.inFlight.target = renamed[w.record.remediated], renamed[w.inFlight.target]
	return w
}
