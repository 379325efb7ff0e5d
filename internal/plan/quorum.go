package plan

import "slices"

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
