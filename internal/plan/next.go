package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Next returns the one thing to do now.
func Next(o Observation) Step {
	if o.Deleting {
		return *o.teardown()
	}
	if o.Unready != "" {
		return *wait(WaitingForCluster, "%s", o.Unready)
	}

	record := o.Record
	record.Admitted = o.Admitted.Name
	changeHold := o.admit(&record)
	rolloutHold := o.rolloutHold()
	step := o.work(rolloutHold)
	if step.begins && record.Admitted == o.Admitted.Name {
		if rolloutHold = o.begin(&record); rolloutHold != nil {
			step = o.work(rolloutHold.about(o.pendingRollout()))
		}
	}
	held := cmp.Or(rolloutHold, changeHold)
	o.tidy(&record, step, held)
	if step.Action == Wait && step.Reason == Settled && held != nil {
		step = wait(held.reason(), "%s", held.Message)
	}

	_, deferred := o.remediation()
	stalled := o.stall(step)
	until := o.earliest(step.Until, held.until(), deferred.until(), o.deadline(), o.nextDue(), o.nextChance(changeHold))
	if record != o.Record {
		step = o.recording(record)
	}
	step.Rolling = o.rolling(held, rolloutHold)
	step.Held, step.Stalled, step.Deferred, step.Until = held, stalled, deferred, until
	return *step
}

func (o Observation) rolling(held, rolloutHold *Hold) bool {
	underWay := len(o.Machines) > o.Replicas || slices.ContainsFunc(o.Machines, isDeleting)
	return o.holdsSlot() || slices.ContainsFunc(o.Machines, func(m Machine) bool {
		return (held == nil && !m.MatchesSpec) || (o.isDue(m) && (rolloutHold == nil || underWay))
	})
}

// work picks the next step towards the admitted revision. Repair comes before change, and waits for any deletion that can finish.
func (o Observation) work(held *Hold) *Step {
	switch {
	case !o.Initialized:
		return o.initialize()
	case len(o.Machines) == 0:
		return wait(NoMachinesLeft, "The cluster was initialized and has no control-plane Machine left to join: restore it from an etcd backup, or delete it")
	case !o.Reachable:
		return poll(WaitingForConnection, "Waiting for the cluster's API server to answer")
	case !o.ExternalEtcd && !o.Etcd.Known:
		return poll(WaitingForEtcd, "Waiting for a quorum of etcd to list its members")
	}
	remediate, _ := o.remediation()
	if step := cmp.Or(o.removeStrayMember(), remediate, o.finishDeletion(), o.syncConfig()); step != nil {
		return step
	}
	return o.resize(held)
}

// initialize brings up the first Machine. Until it answers nothing can be known about it, so only a health check replaces it.
func (o Observation) initialize() *Step {
	if len(o.Machines) == 0 {
		if blocked := o.cannotBuild(); blocked != nil {
			return blocked
		}
		step := act(CreateInitMachine, Initializing, "Creating the first Machine, at revision "+o.Admitted.Name)
		step.FailureDomain = o.emptiestDomain()
		return step
	}
	if m, ok := find(o.Machines, isDeleting); ok {
		if m.Hooked && m.Drained {
			return release(m, "the cluster was never initialized")
		}
		return wait(WaitingForDeletion, "Waiting for Machine %s to be deleted", m.Name)
	}
	remediate, _ := o.remediation()
	return cmp.Or(remediate, poll(WaitingForInit, "Waiting for kubeadm init to finish on Machine %s", o.Machines[0].Name))
}

// teardown deletes the control plane. etcd is left alone, since every member goes.
func (o Observation) teardown() *Step {
	switch {
	case len(o.Machines) == 0:
		return act(RemoveFinalizer, Deleting, "Every control-plane Machine is gone")
	case len(o.Workers) > 0:
		return poll(WaitingForWorkers, "Waiting for the workers to be deleted first: %s", abridge(o.Workers))
	case slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Hooked || !m.Deleting }):
		return act(DeleteAllMachines, Deleting, "Deleting every control-plane Machine")
	}
	return wait(WaitingForDeletion, "Waiting for the control-plane Machines to be deleted")
}

// syncConfig brings kubeadm-config in line, unless a Machine of another revision may still read it.
func (o Observation) syncConfig() *Step {
	pinned := slices.ContainsFunc(o.Machines, func(m Machine) bool { return o.joining(m) && !m.MatchesAdmitted })
	if o.KubeadmConfig != ConfigDrifted || pinned {
		return nil
	}
	return act(SyncKubeadmConfig, ConfigOutOfLine, "Bringing kube-system/kubeadm-config in line with revision "+o.Admitted.Name)
}

// tidy brings the rest of the record in line with the step that was chosen.
func (o Observation) tidy(record *Record, step *Step, held *Hold) {
	record.Pending = ""
	if record.Admitted != o.Spec.Name {
		record.Pending = o.Spec.Name
	}

	unchanged := record.Admitted == o.Admitted.Name && record.Replacement == o.Record.Replacement
	resting := step.Reason == Settled
	noPolicy := len(o.Fleet.Policies) == 0 && o.Fleet.Unreadable == ""
	if noPolicy || (unchanged && resting) {
		record.Replacement = Replacement{}
	}

	switch {
	case held.queues() && record.WaitingSince.IsZero():
		record.WaitingSince = o.second()
	case held == nil && (record.Replacement != Replacement{} || (record.Pending == "" && o.countDue() == 0)):
		record.WaitingSince = time.Time{}
	}

	// A remediation is over once its replacement exists, or when none is needed.
	replaced := slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Replaces == record.Remediation })
	if replaced || (unchanged && resting) {
		record.Remediation = Remediation{}
	}
	if step.Action == DeleteMachine && step.Reason == Remediating {
		// Stored before the delete, so that a crash between the two cannot reset the retry count.
		record.Remediation = step.Record.Remediation
	}
}

func (o Observation) recording(record Record) *Step {
	step := act(UpdateRecord, Bookkeeping, "Recording progress")
	if record.Admitted != o.Record.Admitted {
		step.Reason, step.Message = RevisionAdmitted, fmt.Sprintf("Machines are now built from revision %s", record.Admitted)
	}
	step.Record = record
	return step
}

// second is Now as it will read back from storage.
func (o Observation) second() time.Time {
	return o.Now.UTC().Truncate(time.Second)
}

// earliest returns the first of the times that is still ahead, or zero.
func (o Observation) earliest(times ...time.Time) time.Time {
	var first time.Time
	for _, t := range times {
		if t.After(o.Now) && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

func abridge(names []string) string {
	const shown = 4
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

func find[T any](items []T, match func(T) bool) (item T, ok bool) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i], true
	}
	return item, false
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for i, item := range items {
		if !keep(item) {
			continue
		}
		if kept == nil {
			kept = make([]T, 0, len(items)-i)
		}
		kept = append(kept, item)
	}
	return kept
}

func howMany[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}
