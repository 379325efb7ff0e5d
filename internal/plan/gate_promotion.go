package plan

import (
	"fmt"
	"slices"
	"strings"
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
	// Members leaves this control plane out, and has the worst in trouble first. It need hold only one more in trouble than is
	// tolerated. Of the others it needs the oldest in version and the first and the last to settle, or all if one is past the
	// VersionToPromote. That goes for those that are AlsoLater, and for those that are not.
	Members []StageMember
	// Through is the version that this control plane's topology asks for, if it has one.
	Through semver.Version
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
	// Tolerable is true if that trouble says nothing against a change: it is held, paused or down.
	Tolerable bool
	// SettledSince is zero until its controller has put the time on record.
	SettledSince time.Time
	SettledOn    SettledOn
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

	troubled, sound := filter(members, StageMember.inTrouble), filter(members, func(m StageMember) bool { return !m.inTrouble() })
	if cause := intolerable(troubled, len(sound), stage.Later.Tolerate); cause != "" {
		return cause, until
	}
	if cause = o.awaitVersion(stage, sound); cause == "" {
		cause, until = o.awaitBake(stage, sound)
	}
	if cause != "" && len(troubled) > 0 {
		cause += ". It tolerates that " + troublesOf(troubled)
	}
	return cause, until
}

func (m StageMember) inTrouble() bool { return m.Trouble != "" }

func troublesOf(members []StageMember) string {
	var troubles []string
	for _, m := range members {
		troubles = append(troubles, m.Name+" "+m.Trouble)
	}
	return abridge(troubles)
}

// intolerable says why the members that are in trouble stop promotion. It is empty if they do not.
func intolerable(troubled []StageMember, sound, tolerate int) string {
	blocking := filter(troubled, func(m StageMember) bool { return !m.Tolerable })
	switch {
	case len(troubled) == 0:
		return ""
	case tolerate == 0:
		return ", where " + troublesOf(troubled[:1])
	case len(blocking) > 0:
		return ", where " + troublesOf(blocking[:1])
	case len(troubled) > tolerate:
		return fmt.Sprintf(", where %s: that is more than the %d of spec.after.tolerate", troublesOf(troubled[:tolerate+1]), tolerate)
	case sound == 0:
		return ", where " + troublesOf(troubled) + ": that leaves no control plane to show that a change is safe"
	}
	return ""
}

// VersionToPromote returns the version that a stage must have settled on, or zero if the spec raises none.
// No cluster settles on a step of an upgrade across several minors, so each step is judged by the last.
func (o *Observation) VersionToPromote(stage Stage) semver.Version {
	if !o.Spec.Version.GT(o.runningVersion()) {
		return semver.Version{}
	}
	return slices.MaxFunc([]semver.Version{o.Spec.Version, stage.Through}, semver.Version.Compare)
}

// awaitVersion says why some members do not vouch for the spec's version. One that is past that version and has no record of it
// says nothing either way: it may be newer than the version, or than the record.
func (o *Observation) awaitVersion(stage Stage, members []StageMember) (cause string) {
	promoted := o.VersionToPromote(stage)
	least := slices.MaxFunc([]semver.Version{o.Spec.Version, promoted}, semver.Version.Compare)
	if m, ok := find(members, func(m StageMember) bool { return m.Version.LT(least) }); ok {
		return fmt.Sprintf(", where %s runs v%s: upgrade that to v%s first", m.Name, m.Version, least)
	}
	if promoted.Major == 0 {
		return ""
	}
	const wayOut = "ask for v%s instead, or go on without promotion with kubectl keelson approve --now"
	vouched := false
	for _, m := range members {
		longest, ran := m.SettledOn.longest(promoted)
		if m.Version.GT(promoted) && ran && (longest == 0 || longest < stage.Later.Bake) {
			return fmt.Sprintf(", where %s left v%s without having settled on it for the bake: "+wayOut, m.Name, promoted, m.Version)
		}
		vouched = vouched || ran || m.Version.Equals(promoted)
	}
	if !vouched {
		return fmt.Sprintf(", where no control plane is known to have settled on v%s: "+wayOut, promoted, members[0].Version)
	}
	return ""
}

// awaitBake says which clock has yet to run out, and when it will have.
func (o *Observation) awaitBake(stage Stage, members []StageMember) (cause string, until time.Time) {
	// The stage shows its control planes' versions, but not which version its workers were asked for.
	onlyVersion := o.ChangesOnlyVersion && !strings.HasPrefix(o.Spec.Name, WorkerChangePrefix)
	if promoted := o.VersionToPromote(stage); onlyVersion && promoted.Major != 0 {
		// Those that have moved on have had their say.
		members = filter(members, func(m StageMember) bool { return m.Version.Equals(promoted) })
	}
	bake := stage.Later.Bake
	for _, m := range members {
		if m.SettledSince.IsZero() {
			return ", where " + m.Name + " has yet to be seen current and available, with every worker ready", time.Time{}
		}
		if baked := m.SettledSince.Add(bake); baked.After(until) {
			cause, until = fmt.Sprintf(", where %s must stay current and available for %s", m.Name, bake), baked
		}
	}
	// A revision's name differs between clusters, so the stage cannot show that it has had this same change. One class
	// change reaches every stage at about the same moment, and by the end of this wait the stage is busy with it or done.
	if arrived := o.arrival().Time.Add(bake); !onlyVersion && arrived.After(until) {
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
	if isStage {
		o.keepSettled(p)
	} else {
		record.Settled = Since{}
	}
}
