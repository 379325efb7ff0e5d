package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// giveUpPatience is how long the provider must have shown no host, and the cluster given no answer, before a Machine is given up.
const giveUpPatience = time.Minute

const hasQuorumRefusal = "The cluster answers, so its etcd has a quorum: to replace it all the same, create another restore with force"

func (o restore) answers() bool { return o.Reachable || o.Recovery.AnswersAnew }

// isAlive goes by evidence. A cluster whose API is silent may only have a broken load balancer.
func (o restore) isAlive(receipt Receipt) bool { return o.answers() || receipt.Witness != "" }

// needsConsent reports whether the old cluster could still be left alone. Once every Machine is deleting, it cannot.
func (o restore) needsConsent(request RestoreRequest) bool {
	staging := request.Phase == v1alpha1.RestoreChecking || request.Phase == v1alpha1.RestoreStaging
	return staging || slices.ContainsFunc(o.Machines, func(m Machine) bool { return !m.Deleting })
}

// hasFenced reports whether a request is past its staging, and may have destroyed a Machine since.
func (o restore) hasFenced(request RestoreRequest) bool {
	untouched := len(o.Machines) > 0 && !slices.ContainsFunc(o.Machines, isDeleting)
	return request.Phase == v1alpha1.RestoreRestoring || (request.Phase == v1alpha1.RestoreFencing && !untouched)
}

// ThreatensCluster reports whether a request that has been checked may yet destroy the Machines, or start another beside them.
func (o *Observation) ThreatensCluster() bool {
	return slices.ContainsFunc(o.Recovery.Requests, func(r RestoreRequest) bool {
		_, staged := o.stagedFor(r)
		started := r.Phase == v1alpha1.RestoreRebuilding || (r.Phase == v1alpha1.RestoreRestoring && !staged)
		return !r.Rehearse && !r.Checked.IsZero() && !r.Phase.Final() && !started
	})
}

// AsksWhetherClusterAnswers reports whether a restore's next step depends on that, and not just on the staged Machine.
// A cluster that hangs is slow to ask, and each such wait would prolong its outage.
func (o *Observation) AsksWhetherClusterAnswers() bool {
	request, exists := o.CurrentRestore()
	if !exists || request.Phase.Final() || request.Phase == v1alpha1.RestoreRebuilding {
		return true
	}
	staged, isStaged := o.stagedFor(request)
	mayDestroy := isStaged && (staged.shortfall() == nil || len(request.GiveUp) > 0)
	return len(o.Machines) == 0 || (mayDestroy && restore{base: base{o}}.needsConsent(request))
}

// mayBeHidden reports whether the fence would rest on silence alone. One firewall can silence both the API and every member.
func (o restore) mayBeHidden(request RestoreRequest, receipt Receipt) bool {
	atRisk := slices.ContainsFunc(o.Machines, func(m Machine) bool { return !m.Deleting && !slices.Contains(request.GiveUp, m.Name) })
	return atRisk && !request.Force && !receipt.Heard && receipt.Unexplained != ""
}

// refusalPhase is Refused only for a request that has destroyed nothing.
func (o restore) refusalPhase(request RestoreRequest) v1alpha1.RestorePhase {
	standing := func(name string) bool {
		m, exists := o.MachineNamed(name)
		return exists && !m.Deleting
	}
	if o.hasFenced(request) || howMany(request.GiveUp, standing) < len(request.GiveUp) {
		return v1alpha1.RestoreFailed
	}
	return v1alpha1.RestoreRefused
}

// refuseAlive ends a restore without force, of a cluster that has turned out to be alive.
func (o restore) refuseAlive(request RestoreRequest, receipt Receipt) Step {
	phase := o.refusalPhase(request)
	if o.answers() {
		return o.end(request, phase, hasQuorumRefusal)
	}
	return o.end(request, phase, "The etcd member at %s names a leader, so etcd has a quorum and has lost nothing. "+
		"What fails is the way to it: check the load balancer and the API servers, and their certificates. "+
		"To replace the cluster all the same, create another restore with force", receipt.Witness)
}

// unsavedMember returns a member whose newer data the fence would destroy, unless the request has force.
func (o restore) unsavedMember(request RestoreRequest, r Receipt) string {
	if request.Force || len(o.Machines) == 0 || !o.needsConsent(request) {
		return ""
	}
	if r.SavedAs == "" {
		return cmp.Or(r.Survivor, r.Unsaved)
	}
	return r.Unsaved
}

// FenceMachines deletes Machines with no drain, and only once all are deleting releases their hooks.
type FenceMachines struct{ Machines []string }

func (a FenceMachines) assume(o *Observation) {
	o.Machines = slices.DeleteFunc(o.Machines, func(m Machine) bool { return slices.Contains(a.Machines, m.Name) })
	o.Reachable, o.Etcd = false, Etcd{}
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

// fenceOld destroys the Machines that a staged one is ready to replace. An ordinary create that may still land is settled first.
func (o restore) fenceOld(request RestoreRequest) Step {
	phase := v1alpha1.RestoreFencing
	if request.Phase == v1alpha1.RestoreRestoring {
		phase = request.Phase
	}
	return o.inPhase(request, phase, o.guardCreation(fence(o.Machines), &o.pass.Record))
}

// giveUp destroys the Machines that the request offers, if the staged one has no host yet. It is nil if there is nothing to do.
func (o restore) giveUp(request RestoreRequest, staged StagedMachine) Step {
	offered := filter(o.Machines, func(m Machine) bool { return slices.Contains(request.GiveUp, m.Name) && (!m.Deleting || m.Hooked) })
	if len(offered) == 0 || staged.Receipt.Left || staged.Unread != "" || !staged.Hostless {
		return nil
	}
	if o.Now.Sub(staged.Created) < giveUpPatience {
		return o.again(poll(WaitingForRestore, "Waiting %s to see whether Machine %s gets a spare host", giveUpPatience, staged.Name))
	}
	silentSince := cmp.Or(o.LastOutage.Since, o.Now)
	if o.Past.Reported != InitDone {
		// No outage is reported of a cluster that this control plane has never seen.
		silentSince = request.Checked
	}
	if o.answers() {
		return o.awaitSafetyCopy(request).orElse(fence(offered))
	}
	if o.Now.Sub(silentSince) < giveUpPatience {
		const format = "Waiting until the cluster has given no answer for %s, since its members cannot be asked before a Machine is given up"
		return poll(WaitingForRestore, format, giveUpPatience)
	}
	return fence(offered)
}

// KeepSurvivorsData makes a snapshot of the database that a staged node has put in the store.
type KeepSurvivorsData struct{ Machine, Snapshot, TakenFor string }

func (a KeepSurvivorsData) assume(o *Observation) {
	kept := Snapshot{Name: a.Snapshot, TakenFor: a.TakenFor, Phase: v1alpha1.SnapshotReady, Taken: o.Now, Finished: o.Now}
	o.Snapshots = append(slices.Clone(o.Snapshots), kept)
}

// restoreSnapshotPrefix begins the TakenFor of a snapshot from before a restore.
const restoreSnapshotPrefix = "restore "

// keepNewestData sees to it that what the old members have is in the store before they go. It is nil once there is nothing more to save.
func (o restore) keepNewestData(request RestoreRequest, staged StagedMachine) Step {
	if !o.needsConsent(request) || len(o.Machines) == 0 {
		return nil
	}
	saved := staged.Receipt.SavedAs
	switch snapshot, listed := find(o.Snapshots, func(s Snapshot) bool { return s.Name == saved }); {
	case saved != "" && !listed:
		keep := KeepSurvivorsData{staged.Name, saved, restoreSnapshotPrefix + request.UID}
		return do(keep, Restoring, "Keeping the data of the member at %s as snapshot %s", staged.Receipt.Survivor, saved)
	case saved != "" && snapshot.Phase != v1alpha1.SnapshotReady:
		return poll(WaitingForRestore, "Waiting for snapshot %s to be Ready", saved)
	// Where only the staged node reaches a live cluster, its copy is the freshest that there can be.
	case o.answers() || (o.isAlive(staged.Receipt) && saved == ""):
		return o.awaitSafetyCopy(request).orElse(nil)
	}
	return nil
}

// awaitSafetyCopy returns the wait for a fresh snapshot of a cluster that is replaced by force, or nil.
func (o restore) awaitSafetyCopy(request RestoreRequest) *Wait {
	purpose := restoreSnapshotPrefix + request.UID
	missing, ask := o.awaitSnapshot(purpose)
	if missing == "" {
		return nil
	}
	if ask && o.answers() {
		o.pass.SnapshotFor = purpose
	}
	return poll(WaitingForRestore, "The cluster has a quorum, so the restore waits for %s as it is now", missing)
}

// NodeSavesSurvivor reports whether a request's staged node is to put a member's newer data in the store. Where the
// cluster answers, the manager takes a snapshot itself, and that one is fresher.
func (o *Observation) NodeSavesSurvivor(request RestoreRequest) bool {
	return !request.Rehearse && len(o.Machines) > 0 && (!o.Reachable || request.Snapshot == "")
}
