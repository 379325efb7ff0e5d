package plan

import (
	"cmp"
	"fmt"
	"slices"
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

// RemoveMember removes an etcd member, by a request to the member on the Node Via.
type RemoveMember struct {
	Member MemberID
	Via    string
	// ThenRelease, if set, is the Machine whose hook is released at once. An API server without its member hangs every
	// request, Keelson's own among them, until its host is destroyed.
	ThenRelease string
}

func (a RemoveMember) assume(o *Observation) {
	o.Etcd.Members = slices.DeleteFunc(o.Etcd.Members, func(m Member) bool { return m.ID == a.Member })
	ReleaseHook{a.ThenRelease}.assume(o)
}

// removeMember must be called only when the other members are a sound quorum, and after handOver.
func (o *Observation) removeMember(member Member, thenRelease string, reason Reason, because string) *Do {
	remove := RemoveMember{Member: member.ID, Via: o.successor(member).Name, ThenRelease: thenRelease}
	return do(remove, reason, "Removing etcd member %s: %s", member.Label(), because)
}

// MoveLeader makes a member etcd's leader, by a request to the present one on the Node Via.
type MoveLeader struct {
	To  MemberID
	Via string
}

func (a MoveLeader) assume(o *Observation) { o.Etcd.Leader = a.To }

// handOver moves leadership off a member that is about to go, and is nil if there is no need. Only the leader can do that,
// so one that cannot be reached is left to lose an election. The other members must be a sound quorum.
func (o *Observation) handOver(member Member, reason Reason) *Do {
	if member.ID != o.Etcd.Leader || !member.Alive {
		return nil
	}
	to := o.successor(member)
	return do(MoveLeader{To: to.ID, Via: member.Name}, reason, "Moving etcd leadership from %s to %s", member.Label(), to.Label())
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

func majority(voters int) int {
	return voters/2 + 1
}

// MemberOn returns the member that runs on a Node.
func (e Etcd) MemberOn(node string) (Member, bool) {
	return find(e.Members, func(m Member) bool { return node != "" && m.Name == node })
}

// Sound reports whether a member can be counted on: it answers, and has raised no alarm.
func (e Etcd) Sound(m Member) bool {
	return m.Alive && !slices.ContainsFunc(e.Alarms, func(a Alarm) bool { return a.Member == m.ID })
}

// tally counts the voters, and the sound ones among them, as if one member were gone. No member has the ID zero.
func (e Etcd) tally(without MemberID) (voters, sound int) {
	for _, m := range e.Members {
		if m.Learner || m.ID == without {
			continue
		}
		voters++
		if e.Sound(m) {
			sound++
		}
	}
	return voters, sound
}

// HasQuorum reports whether a majority of the voters is sound.
func (e Etcd) HasQuorum() bool {
	return e.survivesRemoving(0)
}

func (e Etcd) survivesRemoving(id MemberID) bool {
	voters, sound := e.tally(id)
	return e.Known && sound >= majority(voters)
}

// survivesDeadNewcomer reports whether the quorum would outlast one more voter that never answers.
func (e Etcd) survivesDeadNewcomer() bool {
	voters, sound := e.tally(0)
	return e.Known && sound >= majority(voters+1)
}

// leaderLast orders the followers before the leader.
func (e Etcd) leaderLast(a, b Member) int {
	return first(a.ID != e.Leader, b.ID != e.Leader)
}
