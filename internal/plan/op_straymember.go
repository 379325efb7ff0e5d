package plan

import (
	"cmp"
	"slices"
)

// strayMember removes an etcd member that belongs to no Machine. A joining Machine's member looks just like one,
// for as long as the join takes, so none is touched until every Machine has joined or is deleting.
type strayMember struct{ base }

func (o strayMember) step() Step {
	strays := filter(o.StrayMembers(), func(m Member) bool {
		if m.BlocksJoins {
			return !o.needsJoinBlocker() && o.Etcd.HasQuorum()
		}
		return o.Etcd.survivesRemoving(m.ID) && !slices.ContainsFunc(o.Machines, o.joining)
	})
	if len(strays) == 0 {
		return nil
	}
	stray := slices.MinFunc(strays, func(a, b Member) int { return cmp.Or(first(!a.Alive, !b.Alive), cmp.Compare(a.ID, b.ID)) })
	return cmp.Or(o.handOver(stray, StrayMember), o.removeMember(stray, "", StrayMember, "it belongs to no Machine"))
}
