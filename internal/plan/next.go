package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Next returns the one thing to do now.
func Next(s Snapshot) Step {
	if s.Deleting {
		return *s.teardown()
	}
	if s.Unready != "" {
		return *wait(WaitingForCluster, "%s", s.Unready)
	}

	record := s.Record
	record.Admitted = s.Admitted.Name
	changeHold := s.admit(&record)
	rolloutHold := s.rolloutHold()
	step := s.work(rolloutHold)
	if step.begins && record.Admitted == s.Admitted.Name {
		if rolloutHold = s.begin(&record); rolloutHold != nil {
			step = s.work(rolloutHold.about(s.pendingRollout()))
		}
	}
	held := cmp.Or(rolloutHold, changeHold)
	s.tidy(&record, step, held)
	if step.Action == Wait && step.Reason == Settled && held != nil {
		step = wait(held.reason(), "%s", held.Message)
	}

	_, deferred := s.remediation()
	stalled := s.stall(step)
	until := s.earliest(step.Until, held.until(), deferred.until(), s.deadline(), s.nextDue(), s.nextChance(changeHold))
	if record != s.Record {
		step = s.recording(record)
	}
	step.Rolling = s.rolling(held, rolloutHold)
	step.Held, step.Stalled, step.Deferred, step.Until = held, stalled, deferred, until
	return *step
}

func (s Snapshot) rolling(held, rolloutHold *Hold) bool {
	underWay := len(s.Machines) > s.Replicas || slices.ContainsFunc(s.Machines, isDeleting)
	return s.holdsSlot() || slices.ContainsFunc(s.Machines, func(m Machine) bool {
		return (held == nil && !m.MatchesSpec) || (s.isDue(m) && (rolloutHold == nil || underWay))
	})
}

// work picks the next step towards the admitted revision. Repair comes before change, and waits for any deletion that can finish.
func (s Snapshot) work(held *Hold) *Step {
	switch {
	case !s.Initialized:
		return s.initialize()
	case len(s.Machines) == 0:
		return wait(NoMachinesLeft, "The cluster was initialized and has no control-plane Machine left to join: restore it from an etcd backup, or delete it")
	case !s.Reachable:
		return poll(WaitingForConnection, "Waiting for the cluster's API server to answer")
	case !s.ExternalEtcd && !s.Etcd.Known:
		return poll(WaitingForEtcd, "Waiting for a quorum of etcd to list its members")
	}
	remediate, _ := s.remediation()
	if step := cmp.Or(s.removeStrayMember(), remediate, s.finishDeletion(), s.syncConfig()); step != nil {
		return step
	}
	return s.resize(held)
}

// initialize brings up the first Machine. Until it answers nothing can be known about it, so only a health check replaces it.
func (s Snapshot) initialize() *Step {
	if len(s.Machines) == 0 {
		if blocked := s.cannotBuild(); blocked != nil {
			return blocked
		}
		step := act(CreateInitMachine, Initializing, "Creating the first Machine, at revision "+s.Admitted.Name)
		step.FailureDomain = s.emptiestDomain()
		return step
	}
	if m, ok := find(s.Machines, isDeleting); ok {
		if m.Hooked && m.Drained {
			return release(m, "the cluster was never initialized")
		}
		return wait(WaitingForDeletion, "Waiting for Machine %s to be deleted", m.Name)
	}
	remediate, _ := s.remediation()
	return cmp.Or(remediate, poll(WaitingForInit, "Waiting for kubeadm init to finish on Machine %s", s.Machines[0].Name))
}

// teardown deletes the control plane. etcd is left alone, since every member goes.
func (s Snapshot) teardown() *Step {
	switch {
	case len(s.Machines) == 0:
		return act(RemoveFinalizer, Deleting, "Every control-plane Machine is gone")
	case len(s.Workers) > 0:
		return poll(WaitingForWorkers, "Waiting for the workers to be deleted first: %s", abridge(s.Workers))
	case slices.ContainsFunc(s.Machines, func(m Machine) bool { return m.Hooked || !m.Deleting }):
		return act(DeleteAllMachines, Deleting, "Deleting every control-plane Machine")
	}
	return wait(WaitingForDeletion, "Waiting for the control-plane Machines to be deleted")
}

// syncConfig brings kubeadm-config in line, unless a Machine of another revision may still read it.
func (s Snapshot) syncConfig() *Step {
	pinned := slices.ContainsFunc(s.Machines, func(m Machine) bool { return s.joining(m) && !m.MatchesAdmitted })
	if s.KubeadmConfig != ConfigDrifted || pinned {
		return nil
	}
	return act(SyncKubeadmConfig, ConfigOutOfLine, "Bringing kube-system/kubeadm-config in line with revision "+s.Admitted.Name)
}

// tidy brings the rest of the record in line with the step that was chosen.
func (s Snapshot) tidy(record *Record, step *Step, held *Hold) {
	record.Pending = ""
	if record.Admitted != s.Spec.Name {
		record.Pending = s.Spec.Name
	}

	unchanged := record.Admitted == s.Admitted.Name && record.Replacement == s.Record.Replacement
	resting := step.Reason == Settled
	noPolicy := len(s.Fleet.Policies) == 0 && s.Fleet.Unreadable == ""
	if noPolicy || (unchanged && resting) {
		record.Replacement = Replacement{}
	}

	switch {
	case held.queues() && record.WaitingSince.IsZero():
		record.WaitingSince = s.second()
	case held == nil && (record.Replacement != Replacement{} || (record.Pending == "" && s.countDue() == 0)):
		record.WaitingSince = time.Time{}
	}

	// A remediation is over once its replacement exists, or when none is needed.
	replaced := slices.ContainsFunc(s.Machines, func(m Machine) bool { return m.Replaces == record.Remediation })
	if replaced || (unchanged && resting) {
		record.Remediation = Remediation{}
	}
	if step.Action == DeleteMachine && step.Reason == Remediating {
		// Stored before the delete, so that a crash between the two cannot reset the retry count.
		record.Remediation = step.Record.Remediation
	}
}

func (s Snapshot) recording(record Record) *Step {
	step := act(UpdateRecord, Bookkeeping, "Recording progress")
	if record.Admitted != s.Record.Admitted {
		step.Reason, step.Message = RevisionAdmitted, fmt.Sprintf("Machines are now built from revision %s", record.Admitted)
	}
	step.Record = record
	return step
}

// second is Now as it will read back from storage.
func (s Snapshot) second() time.Time {
	return s.Now.UTC().Truncate(time.Second)
}

// earliest returns the first of the times that is still ahead, or zero.
func (s Snapshot) earliest(times ...time.Time) time.Time {
	var first time.Time
	for _, t := range times {
		if t.After(s.Now) && (first.IsZero() || t.Before(first)) {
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
