package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

// Stage is the control planes of the policy that another policy's after names.
type Stage struct {
	// Later is the policy that waits.
	Later policy.Policy
	// Problem says why there is no such stage to go by, as the end of a sentence about the earlier policy.
	Problem string
	// Members leaves this control plane out. It need hold only the worst in trouble, the oldest in version, and the first and
	// the last to settle, among those that are AlsoLater and among those that are not.
	Members []StageMember
	// Within is true if this control plane is in that stage too, and WithinEarlier if it is in one before that.
	Within, WithinEarlier bool
}

// StageMember is another control plane of a Stage, as its own status and record show it.
type StageMember struct {
	Name string
	// Version is the oldest that it runs.
	Version semver.Version
	// Trouble says why it is not current and available, as the end of a sentence about it. It is empty if it is both.
	Trouble string
	// SettledSince is zero until its controller has put the time on record.
	SettledSince time.Time
	// AlsoLater is true if the policy that waits selects it too.
	AlsoLater bool
}

// Since is the time from which something has been true of a revision. The zero value is never.
type Since struct {
	Revision string    `json:"revision"`
	Time     time.Time `json:"time"`
}

// promotionGate keeps a revision back until every earlier stage has shown that it is safe. Of several, the one that ends last is named.
func (o *Observation) promotionGate() (last *ShutGate) {
	for _, stage := range o.Fleet.Stages {
		cause, until := o.awaitStage(stage)
		if cause == "" {
			continue
		}
		message := fmt.Sprintf("RolloutPolicy %s comes after %s%s", stage.Later.Name, stage.Later.After, cause)
		shut := &ShutGate{Reason: v1alpha1.AwaitingPromotionReason, Message: message, Until: until}
		if until.IsZero() {
			// Time alone does not end this wait: a change in the stage wakes the control plane.
			return shut
		}
		if last == nil || until.After(last.Until) {
			last = shut
		}
	}
	return last
}

// awaitStage says what a stage has yet to show, and when time alone will have shown it.
func (o *Observation) awaitStage(stage Stage) (cause string, until time.Time) {
	members := stage.Members
	if stage.Within {
		// Two control planes that are each in both stages would otherwise wait for one another.
		members = filter(members, func(m StageMember) bool { return !m.AlsoLater })
	}
	switch {
	case stage.Problem != "":
		return ", which " + stage.Problem, until
	case stage.WithinEarlier, stage.Within && len(members) == 0:
		// The stage waits for this control plane, or has no other to offer.
		return "", until
	case len(members) == 0:
		return ", which has no control plane and so promotes nothing: give it one, or change spec.after", until
	}

	if m, ok := find(members, func(m StageMember) bool { return m.Trouble != "" }); ok {
		return ", where " + m.Name + " " + m.Trouble, until
	}
	if m, ok := find(members, func(m StageMember) bool { return m.Version.LT(o.Spec.Version) }); ok {
		return fmt.Sprintf(", where %s runs v%s: upgrade that to v%s or newer first", m.Name, m.Version, o.Spec.Version), until
	}
	if m, ok := find(members, func(m StageMember) bool { return m.SettledSince.IsZero() }); ok {
		return ", where " + m.Name + " has yet to be seen current and available", until
	}

	bake := stage.Later.Bake
	newest := slices.MaxFunc(members, func(a, b StageMember) int { return a.SettledSince.Compare(b.SettledSince) })
	cause, until = fmt.Sprintf(", where %s must stay current and available for %s", newest.Name, bake), newest.SettledSince.Add(bake)
	// A revision's name differs between clusters, so the stage cannot show that it has had this same change. One class
	// change reaches every stage at about the same moment, and by the end of this wait the stage is busy with it or done.
	if arrived := o.arrival().Time.Add(bake); !o.ChangesOnlyVersion && arrived.After(until) {
		cause, until = fmt.Sprintf(", and gives a change other than the version %s to go through that stage", bake), arrived
	}
	if !o.Now.Before(until) {
		return "", time.Time{}
	}
	return cause + ": that is until " + utc(until), until
}

// arrival is when the spec's revision was first seen.
func (o *Observation) arrival() Since {
	if o.Record.Arrived.Revision == o.Spec.Name {
		return o.Record.Arrived
	}
	return Since{Revision: o.Spec.Name, Time: o.second()}
}

// keepStageClocks keeps the two times that promotion goes by. The first is also what a topology's quiet is measured from.
func (o *Observation) keepStageClocks(p *pass) {
	record := &p.Record
	waits := slices.ContainsFunc(o.Fleet.Policies, func(p policy.Policy) bool { return p.After != "" }) || o.Topology.exists()
	isStage := o.Fleet.IsStage
	if o.Fleet.Unreadable != "" {
		waits, isStage = record.Arrived != Since{}, record.Settled != Since{}
	}
	record.Arrived = Since{}
	if waits && record.Pending == o.Spec.Name {
		record.Arrived = o.arrival()
	}

	current := !slices.ContainsFunc(p.Machines, Verdict.Outdated) && record.Pending == "" && !p.Rolling
	switch {
	case !isStage || !current || o.seenUnavailable():
		record.Settled = Since{}
	case record.Settled.Revision == record.Admitted:
		// A manager that has just started, here or after a move, has seen nothing yet. That stops no clock.
	case o.available() && len(o.Machines) >= o.Replicas:
		record.Settled = Since{Revision: record.Admitted, Time: o.second()}
	default:
		record.Settled = Since{}
	}
}

// seenUnavailable gives a silent cluster a minute, in which a manager that has just started makes its connection.
func (o *Observation) seenUnavailable() bool {
	longSilent := o.LastOutage.Reason != "" && o.Now.Sub(o.LastOutage.Since) > time.Minute
	return !o.available() && (o.Reachable || longSilent)
}
