package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/blang/semver/v4"
)

// Label names a member in a message.
func (m Member) Label() string {
	if m.Name == "" {
		return fmt.Sprintf("%x (never started)", uint64(m.ID))
	}
	return fmt.Sprintf("%q", m.Name)
}

func (o *Observation) machineOf(member Member) (Machine, bool) {
	// A Node's name can be reused. Of two members with one name, the one that answers is the Machine's.
	if namesake, _ := o.Etcd.MemberOn(member.Name); namesake.ID != member.ID && namesake.Alive {
		return Machine{}, false
	}
	return find(o.Machines, func(m Machine) bool { return m.Node != "" && m.Node == member.Name })
}

// StrayMembers returns the etcd members that no Machine is known to run.
func (o *Observation) StrayMembers() []Member {
	return filter(o.Etcd.Members, func(member Member) bool {
		_, owned := o.machineOf(member)
		return !owned
	})
}

// removeStrayMember removes a member that belongs to no Machine. A joining Machine's member looks just like one,
// for as long as the join takes, so none is touched until every Machine has joined or is deleting.
func (o *Observation) removeStrayMember() *Step {
	if slices.ContainsFunc(o.Machines, o.joining) {
		return nil
	}
	strays := filter(o.StrayMembers(), func(m Member) bool { return o.Etcd.survivesRemoving(m.ID) })
	if len(strays) == 0 {
		return nil
	}
	stray := slices.MinFunc(strays, func(a, b Member) int { return cmp.Or(first(!a.Alive, !b.Alive), cmp.Compare(a.ID, b.ID)) })
	return o.removeMember(stray, StrayMember, "it belongs to no Machine")
}

// removeMember must be called only when the other members are a sound quorum.
func (o *Observation) removeMember(member Member, reason Reason, because string) *Step {
	if step := o.handOver(member, reason); step != nil {
		return step
	}
	step := act(RemoveMember, reason, fmt.Sprintf("Removing etcd member %s: %s", member.Label(), because))
	step.Member, step.Via = member.ID, o.successor(member).Name
	return step
}

// handOver moves leadership off a member that is about to go. Only the leader can do that, so one
// that cannot be reached is left to lose an election. The other members must be a sound quorum.
func (o *Observation) handOver(member Member, reason Reason) *Step {
	if member.ID != o.Etcd.Leader || !member.Alive {
		return nil
	}
	to := o.successor(member)
	step := act(MoveLeader, reason, fmt.Sprintf("Moving etcd leadership from %s to %s", member.Label(), to.Label()))
	step.Member, step.Via = to.ID, member.Name
	return step
}

// successor returns the sound voter that is likely to stay longest, so that one rollout moves the leader once.
func (o *Observation) successor(leaving Member) Member {
	candidates := filter(o.Etcd.Members, func(m Member) bool { return m.ID != leaving.ID && !m.Learner && o.Etcd.Sound(m) })
	return slices.MinFunc(candidates, func(x, y Member) int {
		a, aOwned := o.machineOf(x)
		b, bOwned := o.machineOf(y)
		return cmp.Or(
			first(aOwned, bOwned),
			first(!a.Deleting, !b.Deleting),
			first(!a.FailedHealthCheck, !b.FailedHealthCheck),
			first(!o.isDue(a), !o.isDue(b)),
			olderFirst(b, a),
		)
	})
}

// keepEtcdVersion goes by the members alone, since a patch or a vendor's image can give them another etcd than the spec's.
// It keeps the last answer for as long as one of them gives none.
func (o *Observation) keepEtcdVersion(record *Record) {
	var reported []semver.Version
	for _, member := range o.Etcd.Members {
		version, err := semver.Parse(member.Version)
		if err != nil {
			return
		}
		// The rest is the workload cluster's own text, of any length.
		reported = append(reported, semver.Version{Major: version.Major, Minor: version.Minor, Patch: version.Patch})
	}
	if len(reported) > 0 {
		record.EtcdVersion = slices.MinFunc(reported, semver.Version.Compare).String()
	}
}
