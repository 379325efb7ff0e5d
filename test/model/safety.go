package model

import (
	"fmt"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

// invariant names a rule by its number in docs/safety.md.
type invariant string

const (
	surgeBound     invariant = "1 (surge)"
	rolloutFloor   invariant = "2 (floor)"
	oneChange      invariant = "3 (one change at a time)"
	keepsQuorum    invariant = "4 (quorum)"
	removalCause   invariant = "5 (removal)"
	hookOrder      invariant = "6 (hook)"
	readyNodes     invariant = "7 (Ready Nodes)"
	oneInit        invariant = "8 (init)"
	configMatches  invariant = "9 (kubeadm-config)"
	versionSkew    invariant = "10 (skew)"
	blockedVersion invariant = "11 (blocked minor)"
	obeysHolds     invariant = "12 (holds)"
	repairsIfHeld  invariant = "13 (repair while held)"
	actsOnFacts    invariant = "14 (unknown data)"
	noWaste        invariant = "15 (cost)"
	converges      invariant = "16 (convergence)"
	noPanic        invariant = "0 (no panic)"
)

type violation struct {
	invariant invariant
	detail    string
}

func (v *moves) forbid(broken bool, rule invariant, detail string) {
	if broken && v.violation == nil {
		v.violation = &violation{rule, detail}
	}
}

// checkStep judges the planner's step by the truth at the moment of the decision.
func (v *moves) checkStep() {
	w, step := &v.from, v.step
	x := w.writeFor(step)
	if w.deleting {
		v.forbid(x.verb != noWrite, removalCause, "a deleting control plane only lets its Machines go")
		v.forbid(step.Action == plan.RemoveFinalizer && w.size() > 0, hookOrder, "the finalizer goes before the Machines")
		return
	}
	v.forbid(step.Action == plan.DeleteAllMachines || step.Action == plan.RemoveFinalizer, rolloutFloor, "a control plane that is not deleting is torn down")
	v.forbid(x.verb != noWrite && w.initialized && (w.unreachable || !v.apiUp(w)), actsOnFacts, "the cluster does not answer")
	switch step.Action {
	case plan.CreateInitMachine:
		v.forbid(w.initialized || w.size() > 0, oneInit, "a second Machine runs kubeadm init")
	case plan.CreateMachine:
		v.checkCreate()
	case plan.DeleteMachine:
		v.checkDelete(*w.byID(x.target))
	case plan.MoveLeader:
		to, from := w.byID(x.target), w.byID(idOf(step.Via))
		v.forbid(to.member != voter || !to.answers() || from == nil || !from.leader, removalCause, "leadership must go from the leader to a live voter")
	case plan.RemoveMember:
		v.checkRemoval(*w.byID(x.target))
	case plan.ReleaseHook:
		v.checkRelease(*w.byID(x.target))
	case plan.SyncKubeadmConfig:
		// kubeadm reads the ConfigMap before it touches etcd or registers the Node.
		v.forbid(w.has(func(m machine) bool { return m.joining() && m.revision != x.revision }), configMatches, "it changes under a joining Machine")
	case plan.UpdateAddons:
		v.forbid(w.has(func(m machine) bool { return m.joined() && m.revision.minor() < w.admitted().minor() }), versionSkew, "add-ons lead an API server")
	case plan.UpdateRecord:
		v.checkRecord(step.Record)
	}
}

func (v *moves) checkCreate() {
	w := &v.from
	r, size := w.admitted(), w.size()
	v.forbid(!w.initialized, oneInit, "a Machine joins before kubeadm init has finished")
	v.forbid(size >= int(w.replicas)+v.maxSurge, surgeBound, "one Machine too many")
	v.forbid(w.has(machine.joining), oneChange, "another Machine is still joining")
	v.forbid(size > 1 && w.has(machine.deleting), oneChange, "another Machine is still deleting")
	v.forbid(w.has(func(m machine) bool { return m.life == gone }), oneChange, "a member with no Machine is still listed")
	v.forbid(w.kubeadmConfig != r, configMatches, "the new Machine would join with another revision's")
	v.forbid(w.has(func(m machine) bool {
		return m.exists() && max(m.revision.minor(), r.minor())-min(m.revision.minor(), r.minor()) > 1
	}), versionSkew, "API servers would span three minors")
	v.forbid(w.management && r == upgraded && !w.has(func(m machine) bool { return m.exists() && m.revision == upgraded }), blockedVersion, "its first Machine")
	if size >= int(w.replicas) && !w.has(machine.deleting) {
		v.checkBeginning()
	}
}

func (v *moves) checkDelete(m machine) {
	w := &v.from
	if !w.initialized {
		v.forbid(!m.flagged, actsOnFacts, "the first Machine goes without a health check's verdict")
		return
	}
	sick := !m.serves()
	v.forbid(!w.has(func(o machine) bool { return o.id != m.id && o.life < released && o.serves() }), rolloutFloor, "no working Machine would be left")
	// Without a Node it cannot be seen which member is the Machine's. The hook then guards the quorum alone.
	v.forbid(!v.externalEtcd && m.hasNode && !w.quorumWithout(m.id), keepsQuorum, "its member could not be removed")
	// Taking a sick Machine away is how a deletion that waits for a quorum is freed.
	v.forbid(w.has(func(o machine) bool { return o.deleting() && (o.life != drained || !sick) }), oneChange, "another Machine is still deleting")
	v.forbid(w.has(func(o machine) bool { return o.id != m.id && o.joining() && o.young && !o.flagged }), oneChange, "another Machine is still joining")
	if m.flagged {
		return
	}
	surplus := w.size() > int(w.replicas)
	v.forbid(!surplus && !w.outdated(m), noWaste, "a current Machine goes")
	if !w.outdated(m) {
		return
	}
	v.forbid(!sick && w.size() < int(w.replicas)+v.maxSurge, rolloutFloor, "too few Machines would be left")
	current := func(o machine) bool { return o.life == running && !w.outdated(o) }
	v.forbid(m.nodeReady() && w.has(func(o machine) bool { return current(o) && !o.nodeReady() }), readyNodes, "a current Machine's Node is not Ready")
	soaks := v.start != "" && w.obstacles&policyUnreadable == 0
	v.forbid(soaks && !sick && w.has(func(o machine) bool { return current(o) && o.fresh }), obeysHolds, "a current Machine has not soaked")
	if !surplus {
		v.checkBeginning()
	}
}

// checkBeginning judges the first step of a replacement.
func (v *moves) checkBeginning() {
	w := &v.from
	v.forbid(!w.has(w.outdated), noWaste, "no Machine needs replacing")
	v.forbid(w.obstacles&policyUnreadable != 0, obeysHolds, "the policies cannot be read")
	v.forbid(v.start != "" && !w.record.slot.held, obeysHolds, "it holds no slot")
	if w.has(func(m machine) bool { return m.expiring }) {
		return
	}
	v.forbid(w.obstacles&onHold != 0, obeysHolds, "it is on hold")
	endsStall := w.record.slot.overdue && w.has(func(m machine) bool { return w.outdated(m) && (!m.serves() || !m.nodeReady()) })
	v.forbid(w.obstacles&windowClosed != 0 && !endsStall, obeysHolds, "the window is closed")
}

func (v *moves) checkRemoval(m machine) {
	w := &v.from
	via := w.byID(idOf(v.step.Via))
	v.forbid(!w.quorumWithout(m.id), keepsQuorum, "the members that are left are no quorum")
	v.forbid(m.life == running, removalCause, "its Machine is not deleting")
	v.forbid(m.life == draining && m.joined(), removalCause, "its Machine is not drained")
	v.forbid(m.leader, removalCause, "it is the leader")
	v.forbid(via == nil || via.id == m.id || via.member != voter || !via.answers(), removalCause, "the request does not go to another live voter")
	learns := func(o machine) bool {
		return o.life == running && o.young && !o.flagged && o.listed() && o.member != voter
	}
	v.forbid(w.has(learns), oneChange, "a learner is still joining")
}

func (v *moves) checkRelease(m machine) {
	w := &v.from
	v.forbid(m.life != drained, hookOrder, "the Machine is not drained")
	switch {
	case !w.initialized:
	case v.externalEtcd:
		useful := m.hasNode || (m.young && !m.flagged)
		v.forbid(useful && !w.has(func(o machine) bool { return o.id != m.id && o.life < released && o.serves() }), rolloutFloor, "no working Machine would be left")
	default:
		known := m.member == voter || (m.member == learner && m.hasNode)
		v.forbid(known, hookOrder, "its member is still listed")
		voters := w.count(func(o machine) bool { return o.member == voter })
		alive := w.count(func(o machine) bool { return o.member == voter && o.answers() })
		v.forbid(m.installing() && m.young && !m.flagged && !m.hasNode && 2*alive <= voters+1, keepsQuorum, "it may still add a voter that etcd cannot afford to lose")
	}
}

func (v *moves) checkRecord(planned plan.Record) {
	w := &v.from
	expiring := w.has(func(m machine) bool { return m.expiring })
	if !w.record.slot.held && planned.Replacement != (plan.Replacement{}) {
		v.forbid(w.obstacles&peerHasSlot != 0 && w.obstacles&peerStalled == 0, obeysHolds, "it takes a slot that a peer has")
		v.forbid(w.obstacles&peerStalled != 0 && !expiring, obeysHolds, "it takes a slot while the fleet is halted")
	}
	replacesAny := w.has(func(m machine) bool { return m.exists() && m.revision != w.spec })
	if planned.Admitted != w.spec.String() || w.admitted() == w.spec || !replacesAny {
		return
	}
	v.forbid(w.obstacles&(onHold|policyUnreadable) != 0, obeysHolds, "a revision is admitted while it is held")
	v.forbid(v.versionRefused(), versionSkew, "a version is admitted against the rules")
	v.forbid(!w.record.slot.overdue && (w.obstacles&windowClosed != 0 || v.unapproved()), obeysHolds, "a revision is admitted that the policy does not let start")
}

func (v *moves) unapproved() bool {
	w := &v.from
	sameVersion := w.spec.minor() == w.admitted().minor()
	return w.approved != w.spec && (v.start == v1alpha1.StartOnApproval || (v.start == v1alpha1.StartWithVersionChange && sameVersion))
}

// versionRefused reports whether the spec skips a minor, goes back one, or is blocked.
func (v *moves) versionRefused() bool {
	w := &v.from
	target := w.spec.minor()
	runs := w.has(func(m machine) bool { return m.hasNode && m.revision.minor() == target })
	return (w.management && w.spec == upgraded && !runs) ||
		w.has(func(m machine) bool {
			return m.hasNode && (m.revision.minor() > target || m.revision.minor()+1 < target)
		})
}

// checkEvent judges what an event that is no fault leads to.
func (v *moves) checkEvent(e *event) {
	w := &v.from
	if w.initialized && !w.deleting && v.quorate(w) && !v.quorate(&e.after) {
		// checkRelease has judged the hook's release. Nothing fences a join that goes on after it.
		lateJoin := e.machine != 0 && w.byID(e.machine).life == released
		v.forbid(!lateJoin && !w.inFlight.overtaken, keepsQuorum, fmt.Sprintf("the quorum is lost when %s", e))
	}
	if e.what == timePasses && v.step.Action != "" && !v.step.Changes() && !v.step.Poll && v.step.Until.IsZero() {
		v.forbid(v.next(v.observe(&e.after)).Changes(), converges, "time alone ends the wait, and no timer is set")
	}
}
