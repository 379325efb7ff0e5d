package plan

import (
	"slices"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/internal/policy"
)

// UpgradeChain is the upgrade that an approved revision was the first step of. The zero value is none.
type UpgradeChain struct {
	// From is the approved revision's version, and Through the topology's version when the approval was given.
	From, Through semver.Version
	// Unchanged is true if the spec differs from the approved revision in nothing but its version.
	Unchanged bool
}

// specApproved reports whether an approval names the spec's revision, or an earlier step of the same upgrade.
func (o *Observation) specApproved() bool {
	chain, version := o.ApprovedChain, o.Spec.Version
	return o.Approved == o.Spec.Name || o.Expedited == o.Spec.Name || (chain.Unchanged && version.GT(chain.From) && version.LTE(chain.Through))
}

// hastening returns the kind of work to add for a revision that is expedited. A restart or a renewal that comes
// due after its rollout is not part of the emergency.
func (o *Observation) hastening(revision string) workKind {
	if revision == "" || o.Expedited != revision || (revision == o.Admitted.Name && !o.RollsOutAdmitted()) {
		return 0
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
	reverts := slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.MatchesSpec }) || slices.Index(o.History, o.Spec.Name) == 1
	return !reverts && !o.specApproved() && slices.ContainsFunc(o.Fleet.Policies, func(p policy.Policy) bool { return p.Restricted })
}
