package model

import (
	"fmt"

	"github.com/keelson/keelson/internal/plan"
)

// invariant names a rule by its number in docs/contributing/safety.md.
type invariant string

const (
	surgeBound       invariant = "1 (surge)"
	rolloutFloor     invariant = "2 (floor)"
	oneChange        invariant = "3 (one change at a time)"
	keepsQuorum      invariant = "4 (quorum)"
	removalCause     invariant = "5 (removal)"
	hookOrder        invariant = "6 (hook)"
	readyNodes       invariant = "7 (Ready Nodes)"
	oneInit          invariant = "8 (init)"
	configMatches    invariant = "9 (kubeadm-config)"
	versionSkew      invariant = "10 (skew)"
	blockedVersion   invariant = "11 (blocked minor)"
	obeysHolds       invariant = "12 (holds)"
	repairsIfHeld    invariant = "13 (repair while held)"
	actsOnFacts      invariant = "14 (unknown data)"
	noWaste          invariant = "15 (cost)"
	converges        invariant = "16 (convergence)"
	witnessed        invariant = "17 (admitted revision)"
	wayBack          invariant = "18 (version taken back)"
	awaitsRestore    invariant = "19 (restore)"
	noLeftovers      invariant = "20 (leftovers)"
	retryLimit       invariant = "21 (retries)"
	gracefulStop     invariant = "22 (stop)"
	workerOrder      invariant = "23 (workers)"
	withdrawnVersion invariant = "33 (withdrawn version)"
	noPanic          invariant = "0 (no panic)"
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
	w, step, x := &v.from, v.decision.Step, v.write
	teardown := plan.Does[plan.DeleteAllMachines](step) || plan.Does[plan.RemoveFinalizer](step)
	v.forbid(teardown && !w.deleting, rolloutFloor, "a control plane that is not deleting is torn down")
	v.forbid(x.changesCluster() && w.deleting, removalCause, "a deleting control plane only lets its Machines go")
	v.forbid(x.changesCluster() && w.initialized && (w.unreachable || !v.apiUp(w)) && x.verb != createFirst, actsOnFacts, "the cluster does not answer")
	v.forbid(x.changesCluster() && w.initialized && w.etcdUnknown && x.verb != createFirst, actsOnFacts, "etcd's members are not known")
	v.forbid(x.changesCluster() && x.verb != createFirst && w.has(func(m machine) bool { return m.presence == absent }), awaitsRestore, "a Machine has yet to be restored")
	v.forbid(x.changesCluster() && !x.creates() && w.inFlight.creates(), oneChange, "a create may still land")
	v.forbid(x.creates() && w.noCA, oneInit, "a Machine is created while the CA is missing")
	v.forbid(x.creates() && w.noTemplate.has(v.admitted), actsOnFacts, "a Machine is created from a template that cannot be read")
	switch action := step.Action().(type) {
	case nil, plan.DeleteAllMachines, plan.DeleteStopPod:
	case plan.FenceMachines, plan.CreateStagedMachine, plan.DeleteStaleNodes, plan.Compact, plan.Defragment, plan.DisarmNoSpace:
		v.forbid(true, removalCause, "nobody has asked for a restore or a defragmentation")
	case plan.BlockJoins:
		v.forbid(v.from.has(machine.joining), oneChange, "joins are blocked while a Machine that is wanted joins")
	case plan.StopAPIServer:
		v.checkStop(*w.byID(x.target))
	case plan.RemoveFinalizer:
		v.forbid(w.size() > 0 || w.inFlight.creates(), hookOrder, "the finalizer goes before the Machines")
		v.forbid(w.halfMade, noLeftovers, "the finalizer goes before an InfraMachine with no Machine")
	case plan.CreateCertificates:
		v.forbid(w.initialized || w.size() > 0, oneInit, "a CA that is in use is made anew")
	case plan.CreateInitMachine:
		v.forbid(w.initialized || w.size() > 0, oneInit, "a second Machine runs kubeadm init")
	case plan.CreateMachine:
		v.checkCreate()
	case plan.DiscardMachine:
		m := w.byID(idOf(action.Abandoned.Name))
		v.forbid((m != nil && m.exists()) || w.inFlight.creates(), noLeftovers, "the InfraMachine of a Machine that exists, or still may, is deleted")
	case plan.DeleteMachine:
		v.checkDelete(*w.byID(x.target))
	case plan.MoveLeader:
		to, from := w.byID(x.target), w.byID(idOf(action.Via))
		v.forbid(to.member != voter || !to.answers() || from == nil || !from.leader, removalCause, "leadership must go from the leader to a live voter")
	case plan.RemoveMember:
		if action.Member == blockerID {
			mayJoin := func(m machine) bool { return m.life == released && m.installing() && !m.hasNode }
			v.forbid(w.has(mayJoin), keepsQuorum, "joins are let through again while a host that is being destroyed still runs kubeadm")
			break
		}
		v.checkRemoval(*w.byID(x.target), action)
		v.checkDeparture(*w.byID(x.target))
	case plan.ReleaseHook:
		v.checkRelease(*w.byID(x.target))
		v.checkDeparture(*w.byID(x.target))
	case plan.SyncKubeadmConfig:
		// kubeadm reads the ConfigMap before it touches etcd or registers the Node.
		v.forbid(w.has(func(m machine) bool { return m.joining() && m.revision != x.revision }), configMatches, "it changes under a joining Machine")
	case plan.UpdateAddons:
		v.forbid(w.has(func(m machine) bool { return m.joined() && m.revision.minor() < v.admitted.minor() }), versionSkew, "add-ons lead an API server")
	case plan.UpdateRecord:
		v.checkRecord()
	default:
		panic("the model does not judge the action " + plan.NameOf(step))
	}
}

// checkReport judges a change in what the status says about kubeadm init, on which Cluster API starts the workers.
func (v *moves) checkReport(report plan.InitReport) {
	w := &v.from
	v.forbid(w.report() == plan.InitDone, oneInit, "the status takes back that the cluster is initialized")
	doomed := !w.initialized && w.has(func(m machine) bool { return m.deleting() || m.flagged })
	v.forbid(report == plan.InitDone && (!v.apiUp(w) || doomed), oneInit, "the status says initialized of a cluster that does not answer, or is about to go")
}

func (v *moves) checkCreate() {
	w := &v.from
	r, size := v.admitted, w.size()
	v.forbid(!w.initialized, oneInit, "a Machine joins before kubeadm init has finished")
	v.forbid(w.unmarked, oneInit, "the bootstrap provider would have the new Machine run kubeadm init")
	v.forbid(size >= int(w.replicas)+v.maxSurge, surgeBound, "one Machine too many")
	v.forbid(w.has(machine.joining), oneChange, "another Machine is still joining")
	v.forbid(size > 1 && w.has(machine.deleting), oneChange, "another Machine is still deleting")
	v.forbid(w.has(func(m machine) bool { return m.life == gone }), oneChange, "a member with no Machine is still listed")
	v.forbid(v.withdrawn(r), withdrawnVersion, "a Machine is built at a version that the topology has given up")
	v.forbid(w.kubeadmConfig != r, configMatches, "the new Machine would join with another revision's")
	v.forbid(w.has(func(m machine) bool {
		return m.exists() && max(m.revision.minor(), r.minor())-min(m.revision.minor(), r.minor()) > 1
	}), versionSkew, "API servers would span three minors")
	blocked := w.management && r.minor() == upgraded.minor()
	v.forbid(blocked && !w.has(func(m machine) bool { return m.exists() && m.revision.minor() == r.minor() }), blockedVersion, "its first Machine")
	v.forbid(v.limitsRetries && !w.disturbed && v.spec.defect() != well && w.creates > maxRetries+1, retryLimit, "a Machine that never works is built too often")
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
	v.forbid(w.has(func(o machine) bool { return o.id != m.id && o.joining() && w.hasTime(o) }), oneChange, "another Machine is still joining")
	if v.decision.Why().Reason == plan.Remediating {
		v.forbid(!m.flagged, noWaste, "a Machine is remediated that nobody has marked")
		v.forbid(m.tries > maxRetries || m.justTried, retryLimit, "a replacement is remediated too often or too soon")
	}
	if m.flagged {
		return
	}
	surplus := w.size() > int(w.replicas)
	v.forbid(surplus && v.lastWayBack(m), wayBack, "the last Machine at the spec's version goes, and one at a version that was taken back stays")
	v.forbid(!surplus && !v.outdated(m), noWaste, "a current Machine goes")
	if !v.outdated(m) {
		return
	}
	v.forbid(!sick && w.size() < int(w.replicas)+v.maxSurge, rolloutFloor, "too few Machines would be left")
	current := func(o machine) bool { return o.life == running && !v.outdated(o) }
	v.forbid(m.nodeReady() && w.has(func(o machine) bool { return current(o) && !o.nodeReady() }), readyNodes, "a current Machine's Node is not Ready")
	soaks := v.start != "" && w.obstacles&policyUnreadable == 0
	v.forbid(soaks && !sick && w.has(func(o machine) bool { return current(o) && o.fresh }), obeysHolds, "a current Machine has not soaked")
	if !surplus {
		v.forbid(!w.canBuild(v.admitted), rolloutFloor, "no Machine could be built in its place")
		v.checkBeginning()
	}
}

// lastWayBack reports whether a Machine alone keeps the cluster at the spec's version, beside a single newer one.
// A fault that has only just begun does not make the Machine useless.
func (v *moves) lastWayBack(m machine) bool {
	w := &v.from
	newer := w.count(func(o machine) bool { return o.life == running && o.revision.release() > w.spec.release() })
	wanted := w.count(func(o machine) bool { return o.life == running && o.revision.release() == w.spec.release() })
	return newer == 1 && wanted == 1 && m.revision.release() == w.spec.release() && (m.serves() || m.fresh)
}

// checkBeginning judges the first step of a replacement.
func (v *moves) checkBeginning() {
	w := &v.from
	v.forbid(!w.has(v.outdated), noWaste, "no Machine needs replacing")
	v.forbid(w.obstacles&policyUnreadable != 0, obeysHolds, "the policies cannot be read")
	v.forbid(v.start != "" && !w.record.slot.held, obeysHolds, "it holds no slot")
	if w.has(func(m machine) bool { return m.expiring }) {
		return
	}
	v.forbid(w.obstacles&onHold != 0, obeysHolds, "it is on hold")
	endsStall := w.record.slot.overdue && w.has(func(m machine) bool { return v.outdated(m) && (!m.serves() || !m.nodeReady()) })
	v.forbid(v.inTheWayOfRollout(v.admitted)&(windowClosed|frozen) != 0 && !endsStall, obeysHolds, "the window is closed, or there is a freeze")
}

func (v *moves) checkRemoval(m machine, removal plan.RemoveMember) {
	w := &v.from
	via := w.byID(idOf(removal.Via))
	v.forbid(!w.quorumWithout(m.id), keepsQuorum, "the members that are left are no quorum")
	v.forbid(m.life == running, removalCause, "its Machine is not deleting")
	v.forbid(m.life == draining && m.joined(), removalCause, "its Machine is not drained")
	v.forbid(m.leader, removalCause, "it is the leader")
	v.forbid(via == nil || via.id == m.id || via.member != voter || !via.answers(), removalCause, "the request does not go to another live voter")
	v.forbid(v.write.thenRelease && (idOf(removal.ThenRelease) != m.id || m.life != drained), hookOrder, "the hook that is released with the member is not that of its drained Machine")
	learns := func(o machine) bool {
		return o.life == running && w.hasTime(o) && o.listed() && o.member != voter
	}
	v.forbid(w.has(learns), oneChange, "a learner is still joining")
}

func (v *moves) checkRelease(m machine) {
	w := &v.from
	v.forbid(m.life != drained, hookOrder, "the Machine is not drained")
	switch {
	case !w.initialized:
	case v.externalEtcd:
		useful := m.hasNode || w.hasTime(m)
		v.forbid(useful && !w.has(func(o machine) bool { return o.id != m.id && o.life < released && o.serves() }), rolloutFloor, "no working Machine would be left")
	default:
		known := m.member == voter || (m.member == learner && m.hasNode)
		v.forbid(known, hookOrder, "its member is still listed")
		voters := w.count(func(o machine) bool { return o.member == voter })
		alive := w.count(func(o machine) bool { return o.member == voter && o.answers() })
		keptOut := w.joinsBlocked && m.member == outside
		v.forbid(m.installing() && !keptOut && w.hasTime(m) && !m.hasNode && 2*alive <= voters+1, keepsQuorum, "it may still add a voter that etcd cannot afford to lose")
	}
}

// checkEvent judges what an event that is no fault leads to.
func (v *moves) checkEvent(e *event) {
	w := &v.from
	if w.initialized && !w.deleting && v.quorate(w) && !v.quorate(&e.after) {
		// checkRelease has judged the hook's release. Nothing fences a join that goes on after it.
		lateJoin := e.machine != 0 && w.byID(e.machine).life == released
		v.forbid(!lateJoin && !w.inFlight.overtaken, keepsQuorum, fmt.Sprintf("the quorum is lost when %s", e))
	}
	if e.what == writeLands && w.inFlight.creates() {
		v.forbid(w.size() >= int(w.replicas)+v.maxSurge && !w.inFlight.overtaken, surgeBound, "a late create makes one Machine too many")
		v.forbid(w.inFlight.verb == createFirst && w.size() > 0, oneInit, "a late create runs kubeadm init again")
		v.forbid(w.has(machine.joining), oneChange, "a late create lands while another Machine is joining")
	}
	if d := &v.decision; e.what == timePasses && d.Step != nil && !d.Changes() && !d.Poll && d.Until.IsZero() {
		v.forbid(v.decide(&e.after, v.observe(&e.after)).Changes(), converges, "time alone ends the wait, and no timer is set")
	}
}
