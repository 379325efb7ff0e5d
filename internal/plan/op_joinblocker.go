package plan

import (
	"slices"

	"github.com/blang/semver/v4"
)

// A provider may report a host only after it has booted, so "no host" does not prove that kubeadm is not joining. Where etcd
// would not survive a voter whose host is then destroyed, etcd itself is made to refuse the join: it takes one learner at a
// time, and kubeadm adds each member as a learner first. A learner that never starts takes that one place, and has no vote.

// alwaysLearners is the first kubeadm in which no feature gate makes a member a voter at once.
var alwaysLearners = semver.Version{Major: 1, Minor: 32}

// BlockJoins adds that learner, by a request to the member on the Node Via.
type BlockJoins struct{ Via string }

func (BlockJoins) assume(o *Observation) {
	o.Etcd.Members = append(o.Etcd.Members, Member{ID: 0xb10c, Learner: true, BlocksJoins: true})
}

func (e Etcd) blocksJoins() bool {
	return slices.ContainsFunc(e.Members, func(m Member) bool { return m.BlocksJoins })
}

// showsNoHost reports whether nothing shows that a Machine has a host. A member that no Machine has may be such a sign.
func (o *Observation) showsNoHost(m Machine) bool {
	return m.Hostless && !slices.ContainsFunc(o.StrayMembers(), func(stray Member) bool { return !stray.BlocksJoins })
}

// canBlockJoinOf reports whether the learner would keep a Machine that shows no host out of etcd, and no other Machine.
func (o *Observation) canBlockJoinOf(m Machine) bool {
	unfit := func(other Machine) bool { return other.TakesMoreLearners || (other.Name != m.Name && o.joining(other)) }
	return o.showsNoHost(m) && m.Version.GTE(alwaysLearners) && !slices.ContainsFunc(o.Machines, unfit)
}

// needsJoinBlocker reports whether the learner must stay: a Machine's kubeadm may run until the Machine is gone.
func (o *Observation) needsJoinBlocker() bool {
	return slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Deleting && m.Node == "" })
}
