package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// A restore destroys every Machine, and makes one whose etcd starts from a snapshot. Until that Machine is proven to serve
// the snapshot's data, no other operation gets a step. After that the ordinary ones scale up, and replace that Machine.
//
// No step of a phase is taken before the request's status says that phase. Anyone who may edit the control plane can
// remove the record or apply an old one, so the status is what keeps a restore from running twice.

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

// Recovery is what is known of the cluster's EtcdRestores.
type Recovery struct {
	// Requests are oldest first. Unreadable says why they are not known.
	Requests   []RestoreRequest
	Unreadable string
	// AnswersAnew is true if the cluster answers on a connection made for this Observation, though it is not Reachable.
	AnswersAnew bool
	// ServesSnapshot is true if the cluster's API serves the data of the restore that is on record.
	ServesSnapshot bool
	// StaleNodes are the Nodes that the snapshot has brought back, and that no Machine has.
	StaleNodes []string
}

// RestoreRequest is one EtcdRestore.
type RestoreRequest struct {
	Name, UID, Snapshot string
	Phase               v1alpha1.RestorePhase
	Force               bool
	// Checked is zero until the snapshot, its keys and its Revision have been found sound.
	Checked  time.Time
	Revision string
}

// identity is what a request keeps when it is deleted and applied again.
func (r RestoreRequest) identity() string { return r.Name + "/" + r.Snapshot }

// Restore is the record of a restore. It counts only together with its request, so that an old copy of a control plane starts none.
type Restore struct {
	UID string `json:"uid"`
	// Machine is the name of the first Machine. It is empty until the old ones have gone.
	Machine string `json:"machine,omitempty"`
	// Proven repeats that the request is in the phase Rebuilding, for the times when requests cannot be read.
	Proven bool `json:"proven,omitempty"`
}

// RestoreReport is what a request's status is to say.
type RestoreReport struct {
	Name    string
	Phase   v1alpha1.RestorePhase
	Message string
}

func (d *Decision) report(request RestoreRequest, phase v1alpha1.RestorePhase, format string, args ...any) {
	d.Restores = append(d.Restores, RestoreReport{Name: request.Name, Phase: phase, Message: fmt.Sprintf(format, args...)})
}

// CurrentRestore returns the request that is on record.
func (o *Observation) CurrentRestore() (RestoreRequest, bool) {
	return find(o.Recovery.Requests, func(r RestoreRequest) bool { return r.UID == o.Record.Restore.UID })
}

// Restoring reports whether a restore is on record.
func (o *Observation) Restoring() bool { return o.Record.Restore.UID != "" }

// restore returns the step of a restore, or nil if the ordinary operations are to have the pass.
func (o *Observation) restore(d *Decision) *Step {
	if o.Recovery.Unreadable != "" {
		if !o.Record.Restore.Proven && (o.Restoring() || len(o.Machines) == 0 || slices.ContainsFunc(o.Machines, isRestored)) {
			return poll(WaitingForRestore, "%s", o.Recovery.Unreadable)
		}
		return nil
	}
	record := &d.Record.Restore
	current, exists := o.CurrentRestore()
	if o.Restoring() && (!exists || current.Phase == v1alpha1.RestoreCompleted || current.Phase == v1alpha1.RestoreRefused) {
		*record = Restore{}
		return wait(WaitingForRestore, "Forgetting a restore whose request is over")
	}
	record.Proven = current.Phase == v1alpha1.RestoreRebuilding

	for _, request := range o.Recovery.Requests {
		switch {
		case request.UID == record.UID || request.Phase.Final():
		case request.Phase == v1alpha1.RestoreRebuilding && !o.Restoring():
			// Only this phase destroys nothing, and so may go on by its status alone.
			*record = Restore{UID: request.UID, Proven: true}
			return wait(WaitingForRestore, "Taking up EtcdRestore %s again", request.Name)
		case request.Phase != v1alpha1.RestoreChecking:
			return o.inPhase(d, request, v1alpha1.RestoreFailed,
				wait(WaitingForRestore, "Another restore has taken over, or the control plane's record of this one was lost: create another if the cluster is still down"))
		case slices.Contains(o.Record.PastRestores.all(), request.identity()):
			d.report(request, v1alpha1.RestoreRefused, "A request with this name and snapshot has run before: to restore again, give it another name")
		case request.Checked.IsZero():
		case o.Restoring() && current.Phase != v1alpha1.RestoreFailed && current.Phase != v1alpha1.RestoreRebuilding:
			d.report(request, v1alpha1.RestoreRefused, "EtcdRestore %s is under way: wait for it, or delete it first", current.Name)
		case o.mayBegin(d, request):
			// The Origin rules out kubeadm init, whatever becomes of this restore.
			*record, d.Record.Origin = Restore{UID: request.UID}, Origin{UID: o.Past.UID, Initialized: true}
			d.Record.Replacement, d.Record.Remediation, d.Record.WaitingSince = Replacement{}, Remediation{}, time.Time{}
			past := append(o.Record.PastRestores.all(), request.identity())
			d.Record.PastRestores = Names(strings.Join(past[max(0, len(past)-restoresRemembered):], " "))
			return wait(WaitingForRestore, "Beginning EtcdRestore %s", request.Name)
		}
	}

	// A restore that has lost its record may have left a first Machine that was never proven.
	failed, anyFailed := find(o.Recovery.Requests, func(r RestoreRequest) bool {
		return r.Phase == v1alpha1.RestoreFailed && (r.UID == record.UID || (!o.Restoring() && slices.ContainsFunc(o.Machines, isRestored)))
	})
	switch {
	case anyFailed:
		return wait(WaitingForRestore, "EtcdRestore %s has failed, and nothing is changed until you create another or delete that one", failed.Name)
	case o.Restoring() && !record.Proven:
		return o.bringBack(d, current)
	case len(o.Recovery.Requests) > 0 && len(o.Machines) == 0 && !o.Initialized():
		return poll(WaitingForRestore, "This Cluster has an EtcdRestore, so kubeadm init does not run: to make a new, empty cluster, delete every EtcdRestore that names it")
	// Only once the CAs exist is it known which snapshots are this cluster's.
	case len(o.Machines) == 0 && !o.Initialized() && !o.Certificates.Wanted && slices.ContainsFunc(o.Snapshots, func(s Snapshot) bool { return s.Phase == v1alpha1.SnapshotReady }):
		return poll(WaitingForRestore, "A cluster with these certificate authorities has snapshots, so kubeadm init does not run: restore one, or give a new cluster other authorities")
	}
	return nil
}

func isRestored(m Machine) bool { return m.Restored }

func (o *Observation) answers() bool { return o.Reachable || o.Recovery.AnswersAnew }

const hasQuorumRefusal = "The cluster answers, so its etcd has a quorum: to replace it all the same, create another restore with force"

// mayBegin reports whether a request that has been checked may destroy the Machines now, and otherwise says why not.
func (o *Observation) mayBegin(d *Decision, request RestoreRequest) bool {
	silentSince := o.LastOutage.Since
	if o.Past.Reported != InitDone {
		// No outage is reported of a cluster that this control plane has never seen.
		silentSince = request.Checked
	}
	switch {
	case o.Now.Sub(request.Checked) > checksFresh:
		d.report(request, v1alpha1.RestoreRefused, "It could not begin within %s of its checks: create another if it is still wanted", checksFresh)
	case o.ExternalEtcd:
		d.report(request, v1alpha1.RestoreRefused, "etcd is external, and so its owner's to restore")
	case o.Unmanageable != "":
		d.report(request, v1alpha1.RestoreChecking, "%s", o.Unmanageable)
	case o.answers() && !request.Force:
		d.report(request, v1alpha1.RestoreRefused, hasQuorumRefusal)
	case o.answers():
		purpose := "restore " + request.UID
		missing, ask := o.awaitSnapshot(purpose)
		if missing == "" {
			return true
		}
		if d.report(request, v1alpha1.RestoreChecking, "The cluster has a quorum, so the restore waits for %s as it is now", missing); ask {
			d.SnapshotFor = purpose
		}
	case len(o.Machines) > 0 && (silentSince.IsZero() || o.Now.Sub(silentSince) < silencePatience):
		d.report(request, v1alpha1.RestoreChecking, "Waiting until the cluster has given no answer for %s, since a short silence is no sign of a lost quorum", silencePatience)
	default:
		return true
	}
	return false
}

// bringBack takes a restore from the old Machines to one that is proven to serve the snapshot.
func (o *Observation) bringBack(d *Decision, request RestoreRequest) *Step {
	record := &d.Record.Restore
	wereGone := request.Phase == v1alpha1.RestoreRestoring
	if m, ok := find(o.Machines, isRestored); ok && wereGone {
		record.Machine = m.Name
	}
	old := filter(o.Machines, func(m Machine) bool { return !wereGone || m.Name != record.Machine || m.Deleting })
	if len(old) > 0 && wereGone {
		return o.inPhase(d, request, v1alpha1.RestoreRestoring, fence(old))
	} else if len(old) > 0 {
		if o.answers() && !slices.ContainsFunc(old, isDeleting) {
			// The cluster can have come back since the restore began, and nothing has been destroyed yet.
			if !request.Force {
				d.report(request, v1alpha1.RestoreRefused, hasQuorumRefusal)
			}
			if !request.Force || !o.mayBegin(d, request) {
				return poll(WaitingForRestore, "EtcdRestore %s destroys nothing for now: see its status", request.Name)
			}
		}
		return o.inPhase(d, request, v1alpha1.RestoreFencing, fence(old))
	}

	m, exists := find(o.Machines, func(m Machine) bool { return m.Name == record.Machine })
	if !exists && !wereGone && o.answers() {
		return o.inPhase(d, request, v1alpha1.RestoreFencing, poll(WaitingForRestore, "No Machine is left, and the cluster still answers: switch off the old control-plane hosts"))
	} else if !exists {
		return o.inPhase(d, request, v1alpha1.RestoreRestoring, o.createRestored(d, request))
	}
	member, _ := o.Etcd.MemberOn(m.Node)
	var step *Step
	switch {
	case !o.Reachable:
		step = poll(WaitingForRestore, "Waiting for Machine %s to download the snapshot and start its API server", m.Name)
	case !o.Recovery.ServesSnapshot:
		step = poll(WaitingForRestore, "The cluster's endpoint answers, but not with the data of snapshot %s: make sure that every old control-plane host is off", request.Snapshot)
	// On a host that is used again, an old Node has the new one's provider ID, and keeps the Machine from getting any.
	case len(o.Recovery.StaleNodes) > 0:
		return o.inPhase(d, request, v1alpha1.RestoreRestoring, act(DeleteStaleNodes, Restoring, "Deleting the Nodes that no Machine has: "+abridge(o.Recovery.StaleNodes)))
	case !o.Etcd.Known || len(o.Etcd.Members) != 1 || !member.Alive || o.faulty(m):
		step = poll(WaitingForRestore, "Waiting for the control-plane Pods on Machine %s to be Ready, and for its etcd to answer as the only member", m.Name)
	case !o.Past.ClusterInitialized:
		// Until then, the bootstrap provider would have the next Machine run kubeadm init.
		step = poll(WaitingForRestore, "Waiting for Cluster API to mark the Cluster as initialized")
	default:
		return o.inPhase(d, request, v1alpha1.RestoreRebuilding, wait(WaitingForRestore, "Machine %s serves snapshot %s", m.Name, request.Snapshot))
	}
	deadline := o.joinDeadline(m).Add(downloadPatience)
	if !o.Now.Before(deadline) {
		d.report(request, v1alpha1.RestoreFailed, "Gave up at %s: %s. Read the log of the container keelson-restore on that host, mend the cause, and create another restore", utc(deadline), step.Message)
		return step
	}
	return o.inPhase(d, request, v1alpha1.RestoreRestoring, step.until(deadline))
}

func (o *Observation) inPhase(d *Decision, request RestoreRequest, phase v1alpha1.RestorePhase, step *Step) *Step {
	if d.report(request, phase, "%s", step.Message); request.Phase != phase {
		return poll(WaitingForRestore, "EtcdRestore %s enters the phase %s", request.Name, phase)
	}
	return step
}

// fence is the only way to make sure that no old member or API server comes back beside the restored one.
func fence(old []Machine) *Step {
	var names, standing []string
	for _, m := range old {
		if names = append(names, m.Name); !m.Deleting || m.Hooked {
			standing = append(standing, m.Name)
		}
	}
	if len(standing) == 0 {
		return wait(WaitingForDeletion, "Waiting for Machine %s to be deleted, which another owner's hook can delay", abridge(names))
	}
	step := act(FenceMachines, Restoring, "Destroying Machine "+abridge(standing)+", with no drain")
	step.Fenced = standing
	return step
}

func (o *Observation) createRestored(d *Decision, request RestoreRequest) *Step {
	if o.Unmanageable != "" {
		return poll(WaitingForCluster, "%s", o.Unmanageable)
	}
	step := act(CreateRestoredMachine, Restoring, "Creating a Machine from snapshot "+request.Snapshot+", at revision "+request.Revision)
	// An ordinary create may still be on its way.
	if step = o.guardCreation(step, &d.Record); step.Action != CreateRestoredMachine {
		return step
	}
	if d.Record.Restore.Machine == "" {
		if d.Record.Restore.Machine = o.UnusedName; o.Spec.Name != request.Revision && len(o.Holds) == 0 {
			d.HoldReason = fmt.Sprintf("restored from snapshot %s at revision %s, and the spec may be what broke the cluster", request.Snapshot, request.Revision)
		}
	}
	step.Machine, step.FailureDomain = d.Record.Restore.Machine, o.emptiestDomain()
	return step
}

// restoreHold keeps the snapshot's revision in force for as long as the control plane is being rebuilt.
func (o *Observation) restoreHold() *Hold {
	if !o.Restoring() {
		return nil
	}
	return &Hold{Reason: v1alpha1.RestoringReason, Message: "The control plane is being rebuilt from a snapshot"}
}

// rebuilds reports whether the next replacement is that of a restore's first Machine, which no gate and no budget delays.
func (o *Observation) rebuilds() bool {
	return o.Restoring() && slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Restored && !m.Deleting })
}

// followRebuild reports on the ordinary step that a proven restore has left the pass to, or that the restore is complete.
func (o *Observation) followRebuild(d *Decision, step *Step) {
	request, exists := o.CurrentRestore()
	if !o.Restoring() || !exists {
		return
	}
	ordinary := !slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Restored || m.Deleting })
	if ordinary && o.Reachable && len(o.Machines) >= o.Replicas && o.unsteady(Machine{}) == nil && o.RecordStands() {
		d.report(request, v1alpha1.RestoreCompleted, "The cluster serves snapshot %s, and every Machine is an ordinary one", request.Snapshot)
	} else {
		d.report(request, v1alpha1.RestoreRebuilding, "%s", step.Message)
	}
}
