package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// restore destroys every Machine, and makes one whose etcd starts from a snapshot. Until that Machine is proven to serve
// the snapshot's data, no other operation gets a step. After that the ordinary ones scale up, and replace that Machine.
//
// No step of a phase is taken before the request's status says that phase. Anyone who may edit the control plane can
// remove the record or apply an old one, so the status is what keeps a restore from running twice.
type restore struct {
	base
	pass *pass
}

// FenceMachines deletes Machines with no drain, and only once all are deleting releases their hooks.
type FenceMachines struct{ Machines []string }

func (a FenceMachines) assume(o *Observation) {
	o.Machines = slices.DeleteFunc(o.Machines, func(m Machine) bool { return slices.Contains(a.Machines, m.Name) })
	o.Reachable, o.Etcd = false, Etcd{}
}

// CreateRestoredMachine stores the revision of the current restore, and creates a Machine whose etcd starts from its snapshot.
type CreateRestoredMachine CreateMachine

func (a CreateRestoredMachine) assume(o *Observation) {
	if request, _ := o.CurrentRestore(); request.Revision == o.Spec.Name {
		o.Admitted = o.Spec
	} else {
		o.Admitted.Name = request.Revision
	}
	o.assumeFounded(CreateMachine(a))
	o.Machines[0].Restored, o.Recovery.ServesSnapshot, o.Past.ClusterInitialized = true, true, true
}

// DeleteStaleNodes deletes the Nodes that a snapshot has brought back, and that no Machine has.
type DeleteStaleNodes struct{ Nodes []string }

func (DeleteStaleNodes) assume(o *Observation) { o.Recovery.StaleNodes = nil }

const (
	// checksFresh is how long a request may wait after its checks, as under a pause, and still be what its person wants.
	checksFresh = time.Hour
	// silencePatience is how long a cluster must have given no answer to count as having no quorum.
	silencePatience = time.Minute
	// downloadPatience is what the first Machine gets beyond the time for a join.
	downloadPatience = 20 * time.Minute
	// restoresRemembered bounds the Record's PastRestores.
	restoresRemembered = 5
)

func (o restore) report(request RestoreRequest, phase v1alpha1.RestorePhase, format string, args ...any) {
	o.pass.Restores = append(o.pass.Restores, RestoreReport{Name: request.Name, Phase: phase, Message: fmt.Sprintf(format, args...)})
	// A request that waits to begin does so for a time, or for an answer from the cluster.
	o.pass.Poll = o.pass.Poll || phase == v1alpha1.RestoreChecking
}

func (o restore) step() Step {
	step := o.followRequests()
	if step != nil {
		o.pass.Outage = o.outage()
	}
	return step
}

func (o restore) followRequests() Step {
	if o.Recovery.Unreadable != "" {
		if !o.Record.Restore.Proven && (o.Restoring() || len(o.Machines) == 0 || slices.ContainsFunc(o.Machines, isRestored)) {
			return poll(WaitingForRestore, "%s", o.Recovery.Unreadable)
		}
		return nil
	}
	record := &o.pass.Record.Restore
	current, exists := o.CurrentRestore()
	if o.Restoring() && (!exists || current.Phase == v1alpha1.RestoreCompleted || current.Phase == v1alpha1.RestoreRefused) {
		*record = Restore{}
		return wait(WaitingForRestore, "Forgetting a restore whose request is over")
	}
	record.Proven = current.Phase == v1alpha1.RestoreRebuilding
	for _, request := range o.Recovery.Requests {
		if step := o.takeUp(request, current); step != nil {
			return step
		}
	}
	if blocked := o.awaitOwnerAfterFailure(); blocked != nil {
		return blocked
	}
	if o.Restoring() && !record.Proven {
		return o.bringBack(current)
	}
	return o.forbidInit().orElse(nil)
}

func (o restore) awaitOwnerAfterFailure() *Wait {
	// A restore that has lost its record may have left a first Machine that was never proven.
	recordLost := !o.Restoring() && slices.ContainsFunc(o.Machines, isRestored)
	for _, r := range o.Recovery.Requests {
		if r.Phase == v1alpha1.RestoreFailed && (r.UID == o.Record.Restore.UID || recordLost) {
			return wait(WaitingForRestore, "EtcdRestore %s has failed, and nothing is changed until you create another or delete that one", r.Name)
		}
	}
	return nil
}

// bringBack takes a restore from the old Machines to one that is proven to serve the snapshot.
func (o restore) bringBack(request RestoreRequest) Step {
	if request.Phase != v1alpha1.RestoreRestoring {
		return o.fenceOld(request)
	}
	record := &o.pass.Record.Restore
	if m, ok := find(o.Machines, isRestored); ok {
		record.Machine = m.Name
	}
	others := filter(o.Machines, func(m Machine) bool { return m.Name != record.Machine || m.Deleting })
	switch {
	case len(others) > 0:
		return o.inPhase(request, v1alpha1.RestoreRestoring, fence(others))
	case len(o.Machines) == 0:
		return o.inPhase(request, v1alpha1.RestoreRestoring, o.createRestored(request))
	}
	return o.prove(request, o.Machines[0])
}

// fenceOld destroys the Machines that were there when the restore began, and moves on once the cluster is silent.
func (o restore) fenceOld(request RestoreRequest) Step {
	switch {
	case len(o.Machines) == 0 && o.answers():
		const message = "No Machine is left, and the cluster still answers: switch off the old control-plane hosts"
		return o.inPhase(request, v1alpha1.RestoreFencing, poll(WaitingForRestore, message))
	case len(o.Machines) == 0:
		return o.inPhase(request, v1alpha1.RestoreRestoring, o.createRestored(request))
	case o.answers() && !slices.ContainsFunc(o.Machines, isDeleting):
		// The cluster can have come back since the restore began, and nothing has been destroyed yet.
		if !request.Force {
			o.report(request, v1alpha1.RestoreRefused, hasQuorumRefusal)
		}
		if !request.Force || !o.mayBegin(request) {
			return poll(WaitingForRestore, "EtcdRestore %s destroys nothing for now: see its status", request.Name)
		}
	}
	return o.inPhase(request, v1alpha1.RestoreFencing, fence(o.Machines))
}

// prove waits until the first Machine serves the snapshot's data, as etcd's only member.
func (o restore) prove(request RestoreRequest, m Machine) Step {
	member, _ := o.Etcd.MemberOn(m.Node)
	var blocked *Wait
	switch stale := o.Recovery.StaleNodes; {
	case !o.Reachable:
		blocked = poll(WaitingForRestore, "Waiting for Machine %s to download the snapshot and start its API server", m.Name)
	case !o.Recovery.ServesSnapshot:
		blocked = poll(WaitingForRestore, "The cluster's endpoint answers, but not with the data of snapshot %s: "+
			"make sure that every old control-plane host is off", request.Snapshot)
	// On a host that is used again, an old Node has the new one's provider ID, and keeps the Machine from getting any.
	case len(stale) > 0:
		clean := do(DeleteStaleNodes{stale}, Restoring, "Deleting the Nodes that no Machine has: %s", abridge(stale))
		return o.inPhase(request, v1alpha1.RestoreRestoring, clean)
	case !o.Etcd.Known || len(o.Etcd.Members) != 1 || !member.Alive || o.faulty(m):
		blocked = poll(WaitingForRestore, "Waiting for the control-plane Pods on Machine %s to be Ready, "+
			"and for its etcd to answer as the only member", m.Name)
	case !o.Past.ClusterInitialized:
		// Until then, the bootstrap provider would have the next Machine run kubeadm init.
		blocked = poll(WaitingForRestore, "Waiting for Cluster API to mark the Cluster as initialized")
	default:
		return o.inPhase(request, v1alpha1.RestoreRebuilding, wait(WaitingForRestore, "Machine %s serves snapshot %s", m.Name, request.Snapshot))
	}
	deadline := o.joinDeadline(m).Add(downloadPatience)
	if o.Now.Before(deadline) {
		return o.inPhase(request, v1alpha1.RestoreRestoring, blocked.until(deadline))
	}
	o.report(request, v1alpha1.RestoreFailed, "Gave up at %s: %s. Read the log of the container keelson-restore on that host, "+
		"mend the cause, and create another restore", utc(deadline), blocked.Message)
	return blocked
}

// inPhase lets a step be taken only once the request's status says its phase.
func (o restore) inPhase(request RestoreRequest, phase v1alpha1.RestorePhase, step Step) Step {
	o.report(request, phase, "%s", step.Why().Message)
	if request.Phase != phase {
		return poll(WaitingForRestore, "EtcdRestore %s enters the phase %s", request.Name, phase)
	}
	return step
}

// fence is the only way to make sure that no old member or API server comes back beside the restored one.
func fence(old []Machine) Step {
	var names, standing []string
	for _, m := range old {
		names = append(names, m.Name)
		if !m.Deleting || m.Hooked {
			standing = append(standing, m.Name)
		}
	}
	if len(standing) == 0 {
		return wait(WaitingForDeletion, "Waiting for Machine %s to be deleted, which another owner's hook can delay", abridge(names))
	}
	return do(FenceMachines{standing}, Restoring, "Destroying Machine %s, with no drain", abridge(standing))
}

func (o restore) createRestored(request RestoreRequest) Step {
	if o.Unmanageable != "" {
		return poll(WaitingForCluster, "%s", o.Unmanageable)
	}
	record := &o.pass.Record
	name := cmp.Or(record.Restore.Machine, o.UnusedName)
	create := do(CreateRestoredMachine{name, o.emptiestDomain()}, Restoring,
		"Creating a Machine from snapshot %s, at revision %s", request.Snapshot, request.Revision)
	// An ordinary create may still be on its way.
	if step := o.guardCreation(create, record); step != create {
		return step
	}
	if record.Restore.Machine == "" && o.Spec.Name != request.Revision && len(o.Holds) == 0 {
		const format = "restored from snapshot %s at revision %s, and the spec may be what broke the cluster"
		o.pass.holdReason = fmt.Sprintf(format, request.Snapshot, request.Revision)
	}
	record.Restore.Machine = name
	return create
}

// restoreGate keeps the snapshot's revision in force for as long as the control plane is being rebuilt.
func (o *Observation) restoreGate() *ShutGate {
	if !o.Restoring() {
		return nil
	}
	return &ShutGate{Reason: v1alpha1.RestoringReason, Message: "The control plane is being rebuilt from a snapshot"}
}

// rebuilds reports whether the next replacement is that of a restore's first Machine, which no gate and no budget delays.
func (o *Observation) rebuilds() bool {
	return o.Restoring() && slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Restored && !m.Deleting })
}

// keep reports on the ordinary step that a proven restore has left the pass to, or that the restore is complete.
func (o restore) keep(p *pass) {
	request, exists := o.CurrentRestore()
	if !o.Restoring() || !exists {
		return
	}
	ordinary := !slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Restored || m.Deleting })
	if ordinary && o.Reachable && len(o.Machines) >= o.Replicas && o.unsteady(Machine{}) == nil && o.RecordStands() {
		o.report(request, v1alpha1.RestoreCompleted, "The cluster serves snapshot %s, and every Machine is an ordinary one", request.Snapshot)
	} else {
		o.report(request, v1alpha1.RestoreRebuilding, "%s", p.Why().Message)
	}
}

// RestoredNode is a Node of a cluster that has been restored. Reported is true if its kubelet has spoken since the restore was checked.
type RestoredNode struct {
	Name                                           string
	ControlPlane, HadMachine, HasMachine, Reported bool
}

// StaleNodes picks the Nodes to delete. It leaves alone a worker's that Cluster API never had a Machine for. No old control-plane
// Node can have reported since the restore was checked, so one that has is the restored Machine's, whatever the provider IDs say.
func StaleNodes(nodes []RestoredNode, controlPlane []Machine) (stale []string) {
	newIsKnown := slices.ContainsFunc(nodes, func(n RestoredNode) bool { return n.ControlPlane && n.Reported })
	if !newIsKnown && !slices.ContainsFunc(controlPlane, func(m Machine) bool { return m.Node != "" }) {
		return nil
	}
	for _, node := range nodes {
		owned := node.HasMachine || slices.ContainsFunc(controlPlane, func(m Machine) bool { return m.Node == node.Name })
		if node.ControlPlane && newIsKnown {
			owned = node.Reported
		}
		if !owned && (node.ControlPlane || node.HadMachine) {
			stale = append(stale, node.Name)
		}
	}
	return stale
}
