package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

// Approval is one person's consent to one rollout of one content. The zero value is none.
//
// Its annotation is the owner's, and Git would put it back if Keelson removed it. So the annotation stays, and the
// Record says which content it was given for and whether it has been used.
type Approval struct {
	// Revision is a name or a digest.
	Revision string `json:"revision"`
	// Digest is that of the spec which had this name when the approval was given, or else when one was first seen to have it.
	Digest string `json:"digest,omitempty"`
	// Given tells one approval of a revision from the next. It is zero for one that the control plane was created with.
	Given time.Time `json:"given,omitzero"`
	Spent bool      `json:"spent,omitempty"`
	// VersionOnly expedites only the version of that revision. Part is the digest of the admitted revision at that version.
	VersionOnly bool   `json:"versionOnly,omitempty"`
	Part        string `json:"part,omitempty"`
	// WithoutSnapshot lets an upgrade start though the snapshot before it cannot be taken.
	WithoutSnapshot bool `json:"withoutSnapshot,omitempty"`
	// Workers names the change of the workers that came with its revision. That stays covered until it has rolled out.
	Workers string `json:"workers,omitempty"`
}

// UpgradeChain is the upgrade that an approved revision was the first step of. The zero value is none.
type UpgradeChain struct {
	// Approved is the Revision of that Approval.
	Approved string
	// FirstStep is the spec at the approved revision's version, and so is that revision if nothing else has changed since.
	FirstStep Revision
	// Through is the topology's version when the approval was given.
	Through semver.Version
}

// names reports whether an approval, spent or not, was given for a revision. Where both have a digest that decides,
// since a pending revision's name can gain or lose its suffix when another is admitted.
func (a Approval) names(r Revision) bool {
	if a.VersionOnly {
		return (r.PartOf != nil && a.namesWhole(*r.PartOf)) || (a.Part != "" && a.Part == r.Digest)
	}
	return a.namesWhole(r)
}

func (a Approval) namesWhole(r Revision) bool {
	if a.Digest != "" && r.Digest != "" {
		return a.Digest == r.Digest
	}
	return a.Revision != "" && (a.Revision == r.Name || a.Revision == r.Digest)
}

// covers reports whether an approval still lets a revision through.
func (a Approval) covers(r Revision) bool {
	return !a.Spent && a.names(r)
}

// known returns what is known of the approval that an annotation gives.
func (o *Observation) known(given, recorded Approval) Approval {
	sameTerms := given.VersionOnly == recorded.VersionOnly && given.WithoutSnapshot == recorded.WithoutSnapshot
	isNew := given.Revision != recorded.Revision || !sameTerms || (!given.Given.IsZero() && !given.Given.Equal(recorded.Given))
	if !isNew {
		return recorded
	}
	// A record with no digest is from a release that spent no approval, so one that is of no use now is an old one.
	isLeftOver := o.Record.Digest == "" && !o.approvesSpec(given) && !given.names(o.Admitted)
	// Cluster API or Git has put this one back over a later one.
	isPutBack := !given.Given.IsZero() && given.Given.Before(recorded.Given)
	given.Spent = given.Revision != "" && (isLeftOver || isPutBack)
	return given
}

func (o *Observation) approved() Approval  { return o.known(o.Approved, o.Record.Approved) }
func (o *Observation) expedited() Approval { return o.known(o.Expedited, o.Record.Expedited) }

// ExpeditesVersionAlone reports whether only the version of the spec is to go through now. The admitted revision at that version
// then stands in for the Spec until it has rolled out, so every gate judges it as it would any other. Like AdmittedSource,
// this is asked while the Observation is made.
func (o *Observation) ExpeditesVersionAlone() bool {
	a := o.expedited()
	return a.VersionOnly && !a.Spent && a.namesWhole(o.Spec) && o.Admitted.Damage == ""
}

// Whole returns the revision that the owner asks for, of which this one may be only a part.
func (r Revision) Whole() Revision { return *cmp.Or(r.PartOf, &r) }

// beganUpgrade reports whether an approval was for the first step of an upgrade, of which only the version has changed since.
func (o *Observation) beganUpgrade(a Approval) bool {
	return a.Revision == o.ApprovedChain.Approved && a.covers(o.ApprovedChain.FirstStep)
}

// approvesSpec reports whether an approval covers the spec's revision, or an earlier step of the same upgrade.
func (o *Observation) approvesSpec(a Approval) bool {
	chain, version := o.ApprovedChain, o.Spec.Version
	return a.covers(o.Spec) || (o.beganUpgrade(a) && version.GT(chain.FirstStep.Version) && version.LTE(chain.Through))
}

func (o *Observation) specApproved() bool {
	return o.approvesSpec(o.approved()) || o.approvesSpec(o.expedited())
}

// Stands reports whether the annotation that approves, or the one that expedites, still covers the spec's revision or the
// change of the workers.
func (o *Observation) Stands(expedites bool) bool {
	covers := func(a Approval) bool { return a.covers(o.Spec) || a.covers(Revision{Name: o.WorkerChange()}) }
	if expedites {
		return covers(o.expedited()) && len(o.AwaitedPolicies()) == 0
	}
	return covers(o.approved())
}

func (o *Observation) startGate() *ShutGate {
	if o.specApproved() {
		return nil
	}
	waits := func(start v1alpha1.Start) (policy.Policy, bool) {
		return find(o.Fleet.Policies, func(p policy.Policy) bool { return p.Start == start })
	}
	approval := "the annotation " + v1alpha1.ApprovedRevisionAnnotation + "=" + o.Spec.Name + o.lapsedApproval()
	if p, ok := waits(v1alpha1.StartOnApproval); ok {
		return &ShutGate{Reason: v1alpha1.AwaitingApprovalReason, Message: "RolloutPolicy " + p.Name + " waits for " + approval}
	}
	// The Machines are the measure, and not the admitted revision, whose version may have been taken back.
	keepsItsVersion := func(m Machine) bool { return !m.MatchesSpec && sameVersion(m.Version, o.Spec.Version) }
	if p, ok := waits(v1alpha1.StartWithVersionChange); ok && (slices.ContainsFunc(o.Machines, keepsItsVersion) || o.ChangesOnlySettings()) {
		message := "RolloutPolicy " + p.Name + " waits for the next version change, or for " + approval
		return &ShutGate{Reason: v1alpha1.AwaitingVersionChangeReason, Message: message}
	}
	return nil
}

// lapsedApproval says why an annotation that names the spec's revision does not let it through. It is empty if none does.
func (o *Observation) lapsedApproval() string {
	const again = ": approve it again with kubectl keelson approve, or remove the annotation and set it anew"
	for _, a := range []Approval{o.approved(), o.expedited()} {
		switch {
		case a.Spent && a.names(o.Spec):
			return ". Its earlier approval is spent" + again
		case a.Revision == o.Spec.Name && !a.namesWhole(o.Spec):
			return ". Its content has changed since it was approved" + again
		}
	}
	return ""
}

// keepApprovals ties each approval to its content, and marks it as spent once it has been used.
func (o *Observation) keepApprovals(p *pass) {
	if o.lostEveryMachine() {
		return
	}
	keep := func(given Approval, recorded *Approval) {
		// One that has been taken back stays on record, since Cluster API copies a topology's to the control plane again.
		if given.Revision == "" {
			given = *recorded
		}
		a := o.known(given, *recorded)
		if !a.VersionOnly {
			a = o.tieToWorkers(a, *recorded)
		} else if a.covers(o.Spec) {
			a.Part = o.Spec.Digest
		}
		if a.covers(o.Spec) {
			a.Digest = cmp.Or(a.Digest, o.Spec.Whole().Digest)
		}
		a.Spent = a.Spent || (a.Revision != "" && o.usedUp(a, p.Record.Admitted))
		*recorded = a
	}
	keep(o.Approved, &p.Record.Approved)
	keep(o.Expedited, &p.Record.Expedited)
}

// usedUp reports whether an approval's rollout has ended, or another revision is being admitted.
func (o *Observation) usedUp(a Approval, admitted string) bool {
	forAdmitted := admitted == o.Admitted.Name && a.covers(o.Admitted)
	switch {
	case o.Spec.Name != o.Admitted.Name && o.approvesSpec(a):
		return false
	case !forAdmitted && !o.approvesSpec(a):
		return o.Record.Admitted != "" && admitted != o.Record.Admitted
	}
	hasFurtherSteps := o.beganUpgrade(a) && o.Admitted.Version.LT(o.ApprovedChain.Through)
	// While the last old Machine leaves, the rest of the change would pass for the end of an upgrade, which no window stops.
	lastIsLeaving := a.VersionOnly && slices.ContainsFunc(o.Machines, func(m Machine) bool { return !m.MatchesAdmitted })
	return !o.RollsOutAdmitted() && !hasFurtherSteps && !lastIsLeaving
}

// expediting returns the kind of work to add for a revision that is expedited. A restart or a renewal that comes
// due after its rollout is not part of the emergency.
func (o *Observation) expediting(r Revision) workKind {
	if !o.expedited().covers(r) || (r.Name == o.Admitted.Name && !o.RollsOutAdmitted()) {
		return 0
	}
	if o.expedited().WithoutSnapshot {
		return expedited | withoutSnapshot
	}
	return expedited
}

// RollsOutAdmitted reports whether a Machine still waits to be brought to the admitted revision.
func (o *Observation) RollsOutAdmitted() bool {
	return slices.ContainsFunc(o.Machines, func(m Machine) bool { return !m.MatchesAdmitted && o.awaitsReplacement(m) })
}

// rescueRestricted reports whether a restricted policy keeps a stall from letting the spec through. Otherwise whoever may
// edit the control plane could get any change past the approvers, by breaking a rollout first.
func (o *Observation) rescueRestricted() bool {
	// A Machine that merely matches the spec is no proof of a revert, since a match leaves out the settings.
	hasSpec := func(m Machine) bool { return cmp.Or(m.Revision, m.Recovered) == o.Spec.Name }
	reverts := slices.ContainsFunc(o.Machines, hasSpec) || slices.Index(o.History, o.Spec.Name) == 1 || o.RevertsThroughClass
	return !reverts && !o.specApproved() && slices.ContainsFunc(o.Fleet.Policies, func(p policy.Policy) bool { return p.Restricted })
}
