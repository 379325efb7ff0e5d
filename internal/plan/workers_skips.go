package plan

import (
	"fmt"
	"slices"

	"github.com/blang/semver/v4"
)

// Cluster API makes no worker Machine, not even for a repair, while spec.version differs from what the control plane
// runs. Its preflight checks take that for an upgrade under way. While the version only waits, Keelson lends a skip of
// those checks to each MachineSet that would pass them against the running version.

// MachineSets are the Cluster's MachineSets.
type MachineSets struct {
	Sets []MachineSet
	// Problem says why they could not be read.
	Problem string
}

// MachineSet is one set of workers.
type MachineSet struct {
	Name string
	// Version is zero if the MachineSet states none.
	Version  semver.Version
	Replicas int
	// Kubeadm is true if kubeadm bootstraps its Machines.
	Kubeadm bool
	// TemplatedFiles is true if Cluster API renders any of its files from spec.version. It is read only while a version waits.
	TemplatedFiles bool
	Skip           SkipState
	// Deployment names the MachineDeployment that it belongs to, if any.
	Deployment string
}

// SkipState says whether a MachineSet has Keelson's skip of the preflight checks.
type SkipState int

// The values of SkipState.
const (
	NoSkip SkipState = iota
	SkipLent
	// SkipOverwritten is a loan on record, whose checks someone has since taken out of the annotation.
	SkipOverwritten
)

// SkipWork names the MachineSets to change. It is done beside the Step, so that a failure holds up no repair of the
// control plane, and like a Step it must not rest on stale reads.
type SkipWork struct {
	Lend, TakeBack []string
}

// Changes reports whether there is anything to write.
func (w SkipWork) Changes() bool { return len(w.Lend)+len(w.TakeBack) > 0 }

// sameVersion also compares build metadata, as Cluster API does.
func sameVersion(a, b semver.Version) bool { return a.Equals(b) && slices.Equal(a.Build, b.Build) }

// VersionWaits reports whether the spec's version is not admitted, and every Machine runs the one that is.
// In the middle of an upgrade there is no one running version, and kubeadm-config already has the new one.
func (o *Observation) VersionWaits() bool {
	return len(o.Machines) > 0 && o.Initialized() && !sameVersion(o.Spec.Version, o.Admitted.Version) &&
		!slices.ContainsFunc(o.Machines, func(m Machine) bool { return !sameVersion(m.Version, o.Admitted.Version) })
}

// maxKubeletSkew is how many minors a kubelet may be behind the API servers.
const maxKubeletSkew = 3

// fitsRunningVersion applies Cluster API's version checks to the running version in place of the spec's. It is stricter
// in one way: a MachineSet that was raised with the control plane, if only by a patch release, waits with it.
func (o *Observation) fitsRunningVersion(set MachineSet) bool {
	running := o.Admitted.Version
	raisedByBuild := sameVersion(set.Version, o.Spec.Version) && set.Version.Equals(running) && !sameVersion(set.Version, running)
	switch {
	case set.Version.Major != running.Major || set.Version.GT(running) || raisedByBuild:
		return false
	case o.FromClusterClass:
		return sameVersion(set.Version, running)
	case set.Kubeadm:
		return set.Version.Minor == running.Minor
	}
	return set.Version.Minor+maxKubeletSkew >= running.Minor
}

// needsSkip reports whether only a wait at the gates keeps Cluster API from giving a MachineSet a worker that could safely join.
func (o *Observation) needsSkip(set MachineSet) bool {
	if o.VersionWaits() && o.fitsRunningVersion(set) {
		return true
	}
	// An upgrade within one minor stands still: the control plane is on two versions, or is done and the workers are not.
	isAhead := func(m Machine) bool { return m.Version.GT(set.Version) }
	if !o.staysWithinMinorOf(set) || !slices.ContainsFunc(o.Machines, isAhead) {
		return false
	}
	// A topology raises no MachineDeployment while another is held, so that one's wait is the wait of all.
	isHeld := func(d Deployment) bool { return d.Release.Stopped || (d.standsStill() && o.Record.Pending != "") }
	if o.countDue() == 0 && slices.ContainsFunc(o.Deployments.All, isHeld) {
		return true
	}
	awaitsSlot := o.countDue() > 0 && !o.Record.WaitingSince.IsZero()
	return awaitsSlot || len(o.rolloutGates()) > 0
}

// staysWithinMinorOf reports whether kubeadm-config and every Machine are of a MachineSet's minor, and none is older than the set.
func (o *Observation) staysWithinMinorOf(set MachineSet) bool {
	fits := func(v semver.Version) bool {
		return v.Major == set.Version.Major && v.Minor == set.Version.Minor && v.GTE(set.Version)
	}
	return fits(o.Admitted.Version) && !slices.ContainsFunc(o.Machines, func(m Machine) bool { return !fits(m.Version) })
}

// skipWork returns the skips to lend and to take back, given the record that admission has proposed. No version is admitted,
// and no slot is claimed for one, until every skip has been taken back. Until then it also returns the wait for that.
func (o *Observation) skipWork(proposed Record) (work SkipWork, blocked *Wait) {
	leaving := !sameVersion(o.Spec.Version, o.Admitted.Version) && (proposed.Admitted == o.Spec.Name || proposed.Claim)
	for _, set := range o.MachineSets.Sets {
		switch wanted := !leaving && set.Replicas > 0 && o.needsSkip(set); {
		// A version that has just been given up is still on record and in kubeadm-config, and could return with no admission.
		case wanted && set.Skip != SkipLent && o.RecordStands() && o.KubeadmConfig == ConfigSynced:
			work.Lend = append(work.Lend, set.Name)
		case !wanted && set.Skip != NoSkip:
			work.TakeBack = append(work.TakeBack, set.Name)
		}
	}
	switch {
	case leaving && o.MachineSets.Problem != "":
		blocked = poll(WaitingForMachineSets, "Version v%s waits: %s", o.Spec.Version, o.MachineSets.Problem)
	case leaving && len(work.TakeBack) > 0:
		blocked = poll(WaitingForMachineSets, "Version v%s waits until MachineSet %s no longer skips Cluster API's preflight checks",
			o.Spec.Version, abridge(work.TakeBack))
	}
	return work, blocked
}

// WorkerNotePrefix begins each of WorkerNotes.
const WorkerNotePrefix = "Until the new version has rolled out, "

// WorkerNotes says what holding the spec's version does to workers. It is empty if they notice nothing.
func (o *Observation) WorkerNotes() (notes []string) {
	const stopped = WorkerNotePrefix + "Cluster API also keeps %s from scaling up or being repaired"
	if !o.VersionWaits() || o.MachineSets.Problem != "" {
		lacksSkip := func(set MachineSet) bool { return set.Replicas > 0 && !o.needsSkip(set) }
		if o.StopsWorkers() && (len(o.MachineSets.Sets) == 0 || slices.ContainsFunc(o.MachineSets.Sets, lacksSkip)) {
			notes = append(notes, fmt.Sprintf(stopped, "workers"))
		}
		return notes
	}
	var waiting, templated []string
	for _, set := range o.MachineSets.Sets {
		switch {
		case set.Replicas == 0:
		case !o.fitsRunningVersion(set):
			waiting = append(waiting, set.Name)
		case set.TemplatedFiles:
			templated = append(templated, set.Name)
		}
	}
	if len(waiting) > 0 {
		const format = stopped + ", for its version does not fit the running v%s"
		notes = append(notes, fmt.Sprintf(format, "MachineSet "+abridge(waiting), o.Admitted.Version))
	}
	if len(templated) > 0 {
		const format = "a new worker of MachineSet %s joins v%s with files that Cluster API renders for v%s (contentFormat: Template)"
		notes = append(notes, WorkerNotePrefix+fmt.Sprintf(format, abridge(templated), o.Admitted.Version, o.Spec.Version))
	}
	return notes
}

// StopsWorkers reports whether Cluster API, seeing spec.version ahead of a Machine, keeps workers from scaling up.
func (o *Observation) StopsWorkers() bool {
	return slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Version.LT(o.Spec.Version) })
}
