package recovery

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

// saved is the snapshot's revision, and changed a later one.
const saved, changed = "A", "B"

// content is what the cluster's etcd holds.
type content uint8

const (
	originalData content = iota
	snapshotData
	otherData
)

type machine struct {
	// name is empty in an unused place.
	name, revision string
	created        age
	// member is true from the end of its boot until etcd removes it.
	restored, booted, member, dead, deleting, released bool
	// told is true once a restored one has been given the word.
	told bool
}

// stagedMachine is a request's Machine until it is adopted. name is empty if there is none.
type stagedMachine struct {
	name    string
	created age
	// built is true once it has its data, and witnessed once an old member has named a leader to it.
	hasHost, built, witnessed, dead, deleting bool
}

func (m machine) exists() bool { return m.name != "" }
func (m machine) alive() bool  { return m.member && !m.dead }

type request struct {
	// phase is empty unless it exists.
	phase   v1alpha1.RestorePhase
	checked age
	// givesUp offers the Machine m0.
	force, rehearses, givesUp bool
	// machine is the name in its status.
	machine string
	staged  stagedMachine
	// asked and safetyCopy are about the snapshot that it takes first.
	asked      bool
	safetyCopy age
	// destroyed is true once it has deleted a Machine, fenced once one that was not given up, and served once a Machine has joined its restored etcd.
	used, destroyed, fenced, served bool
}

// restoreWorld is one state. Every write of Keelson's is an event of its own, so each state is also the one after a crash.
type restoreWorld struct {
	replicas int
	// machines are oldest first.
	machines [5]machine
	// strays counts the members whose Machine is gone.
	strays     int
	leader     string
	data       content
	staleNodes bool

	record plan.Record
	// history has a letter for each revision, the last to be admitted first.
	spec, history string
	held, resumed bool
	// silent is how long the status has reported an outage.
	silent   age
	requests [2]request

	storeDown, unreadable, balancerBroken bool
	// hidden is true while a firewall keeps the manager and every new host from the old Machines.
	hidden bool
	// workerSpared is true while no health check would replace the one worker.
	workerSpared, nodeMarked bool
}

func newRestoreWorld(replicas, dead int, spec string, first request) restoreWorld {
	w := restoreWorld{replicas: replicas, spec: spec, history: saved, leader: "m0", record: plan.Record{Origin: plan.Origin{UID: "this", Initialized: true}, Admitted: spec}}
	w.admit(spec)
	for i := range replicas {
		w.machines[i] = machine{name: fmt.Sprint("m", i), revision: spec, created: hours, booted: true, member: true, dead: i < dead}
	}
	first.phase, first.used = v1alpha1.RestoreChecking, true
	w.requests[0] = first
	return w
}

func (w *restoreWorld) admit(revision string) {
	w.history = revision + strings.ReplaceAll(w.history, revision, "")
}

func (w *restoreWorld) count(match func(machine) bool) (n int) {
	for _, m := range w.machines {
		if m.exists() && match(m) {
			n++
		}
	}
	return n
}

func (w *restoreWorld) size() int { return w.count(machine.exists) }

func (w *restoreWorld) quorate() bool {
	return 2*w.count(machine.alive) > w.strays+w.count(func(m machine) bool { return m.member })
}

func (w *restoreWorld) answers() bool { return w.quorate() && !w.balancerBroken && !w.hidden }

// seenQuorate reports whether a new host would hear of a leader.
func (w *restoreWorld) seenQuorate() bool { return w.quorate() && !w.hidden }

func (w *restoreWorld) named(name string) *machine {
	if i := slices.IndexFunc(w.machines[:], func(m machine) bool { return m.name == name }); i >= 0 {
		return &w.machines[i]
	}
	return nil
}

// requestNames are also the requests' UIDs.
var requestNames = [...]string{"first", "second"}

func (w *restoreWorld) request(name string) *request {
	if i := slices.Index(requestNames[:], name); i >= 0 {
		return &w.requests[i]
	}
	return &request{}
}

func memberID(name string) plan.MemberID { return plan.MemberID(name[1]) }

func (w *restoreWorld) pass(to age) {
	for i := range w.machines {
		// No timer about a Machine is as short as minutes.
		if to == hours {
			w.machines[i].created.grow(to)
		}
	}
	for i := range w.requests {
		w.requests[i].checked.grow(to)
		w.requests[i].safetyCopy.grow(to)
		w.requests[i].staged.created.grow(to)
	}
	w.silent.grow(minutes)
	backdate(&w.record.NextMachine.Abandoned, minutes)
	if to == hours {
		backdate(&w.record.Restore.Started, hours)
	}
}

func (w *restoreWorld) observe() plan.Observation {
	o := newObservation(w.replicas, w.record)
	o.Spec, o.History, o.Reachable = revision(w.spec), strings.Split(w.history, ""), w.answers()
	for i := 0; o.UnusedName == ""; i++ {
		if name := fmt.Sprint("m", i); w.named(name) == nil && !slices.Contains(
			[]string{w.record.NextMachine.Name, w.record.Restore.Machine, w.requests[0].machine, w.requests[1].machine}, name) {
			o.UnusedName = name
		}
	}
	if w.held {
		o.Holds = []plan.Hold{{Reason: "held"}}
	}
	if w.silent != never {
		o.LastOutage = plan.Outage{Reason: v1alpha1.ClusterUnreachableReason, Since: w.silent.time()}
	}
	for _, m := range w.machines[:w.size()] {
		seen := healthyMachine(m.name, m.revision, m.created)
		seen.Restored, seen.Deleting, seen.Drained, seen.Hooked, seen.MatchesSpec = m.restored, m.deleting, m.deleting, !m.released, m.revision == w.spec
		if !m.alive() {
			seen.Components, seen.NodeReady = plan.Unhealthy, plan.Unhealthy
		}
		if !m.booted {
			seen.Node = ""
		}
		o.Machines = append(o.Machines, seen)
		if m.member && o.Reachable {
			o.Etcd.Members = append(o.Etcd.Members, plan.Member{ID: memberID(m.name), Name: m.name, Alive: m.alive()})
			if m.alive() && (o.Etcd.Leader == 0 || m.name == w.leader) {
				o.Etcd.Leader = memberID(m.name)
			}
		}
	}
	if o.Etcd.Known = o.Reachable; o.Reachable {
		for i := range w.strays {
			o.Etcd.Members = append(o.Etcd.Members, plan.Member{ID: plan.MemberID(i + 1), Name: fmt.Sprint("stray", i)})
		}
	}
	o.Admitted = o.Spec
	if source := o.AdmittedSource(); source != plan.FromSpec {
		o.Admitted = revision(o.Machines[source].Revision)
	}
	for i := range o.Machines {
		o.Machines[i].MatchesAdmitted = o.Machines[i].Revision == o.Admitted.Name
	}
	w.observeRequests(&o)
	return o
}

func (w *restoreWorld) observeStaged(request string, m stagedMachine) plan.StagedMachine {
	seen := plan.StagedMachine{For: request, Machine: plan.Machine{Name: m.name, Revision: saved, Created: m.created.time(), Deleting: m.deleting}}
	if seen.Hostless = !m.hasHost; m.hasHost {
		seen.Provisioned = seen.Created
	}
	switch {
	case w.storeDown:
		seen.Unread = "the store is down"
	case m.built:
		seen.Receipt = plan.Receipt{Left: true, Node: m.name, Built: true, Listened: time.Minute, LeaderNow: w.seenQuorate() && !m.dead}
		if seen.Receipt.Heard = m.witnessed || (!w.hidden && w.count(machine.alive) > 0); w.hidden {
			seen.Receipt.Unexplained = "a member"
		}
		if m.witnessed || seen.Receipt.LeaderNow {
			seen.Receipt.Witness = "a member"
		}
		if m.dead {
			seen.Receipt.Age = time.Minute
		}
	}
	return seen
}

func (w *restoreWorld) observeRequests(o *plan.Observation) {
	for i, r := range w.requests {
		if r.staged.name != "" {
			o.Recovery.Staged = append(o.Recovery.Staged, w.observeStaged(requestNames[i], r.staged))
		}
	}
	if w.record.SparesWorkers {
		o.Recovery.Workers = []plan.RestoredWorker{{Name: "worker", Spared: w.workerSpared, ByKeelson: w.workerSpared, HasNode: o.Reachable}}
	}
	o.Recovery.MembersLocated = true
	if w.unreadable {
		o.Recovery.Unreadable = "EtcdRestores cannot be read"
		return
	}
	for i, r := range w.requests {
		name := requestNames[i]
		if r.phase != "" {
			seen := plan.RestoreRequest{Name: name, UID: name, Snapshot: "s", Stored: "s", Force: r.force, Rehearse: r.rehearses}
			seen.Phase, seen.Checked, seen.Machine = r.phase, r.checked.time(), r.machine
			if r.givesUp {
				seen.GiveUp = []string{"m0"}
			}
			o.Recovery.Requests = append(o.Recovery.Requests, seen)
		}
		switch snapshot := (plan.Snapshot{TakenFor: "restore " + name, Finished: r.safetyCopy.time()}); {
		case r.asked:
			o.Snapshots = append(o.Snapshots, plan.Snapshot{TakenFor: snapshot.TakenFor})
		case r.safetyCopy != never:
			snapshot.Phase = v1alpha1.SnapshotReady
			o.Snapshots = append(o.Snapshots, snapshot)
		}
	}
	current := w.request(w.record.Restore.UID)
	first := w.named(current.machine)
	if current.machine == "" || first == nil {
		return
	}
	if o.Recovery.WordGiven = first.told && !w.storeDown; w.storeDown {
		o.Recovery.WordUnread = "the store is down"
	}
	if o.Recovery.ServesSnapshot = o.Reachable && first.booted && w.data == snapshotData; o.Recovery.ServesSnapshot {
		o.Recovery.Nodes = []plan.RestoredNode{{Name: first.name, ControlPlane: w.nodeMarked}}
		if w.staleNodes {
			o.Recovery.Nodes = append(o.Recovery.Nodes, plan.RestoredNode{Name: "old", ControlPlane: true})
		}
	}
}
