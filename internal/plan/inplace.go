package plan

import (
	"cmp"
	"slices"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

// A Machine that is due gets to the admitted revision in one of three ways. keelson-node updates it, if a policy asks for that
// and the change is covered. A runtime extension updates it, if one says that it can. Otherwise it is replaced.

// Reach is how a Machine can get to a revision without being replaced. The zero value is in no way.
type Reach struct {
	// Covered is true if keelson-node can make the whole change. Otherwise Uncovered names the fields that it cannot.
	// Both are known only if UpdatesInPlace.
	Covered   bool
	Uncovered []string
	// Refreshes is true if that would also bring a file up to date with its Secret.
	Refreshes bool
	Extension ExtensionAnswer
}

// ExtensionAnswer is what a runtime extension has said to CanUpdateMachine.
type ExtensionAnswer uint8

// The values of ExtensionAnswer. Where none is registered, it declines.
const (
	ExtensionDeclines ExtensionAnswer = iota
	ExtensionCovers
	ExtensionFails
)

// UpdatesInPlace reports whether a policy asks for updates in place.
func (o *Observation) UpdatesInPlace() bool {
	mode, _ := policy.InPlaceOf(o.Fleet.Policies)
	return mode != ""
}

// obstacles returns what keeps keelson-node from bringing a Machine to a revision. It is empty if nothing does.
func (o *Observation) obstacles(m Machine, reach Reach, r Revision) []string {
	switch {
	case !o.HasNodeHelper:
		return []string{"a manager with no --node-helper-image"}
	case m.Update.State == UpdateUnfit && m.Update.isFor(r):
		return []string{"the node of Machine " + m.Name + ": " + m.Update.Why}
	case !reach.Covered && len(reach.Uncovered) == 0:
		return []string{"Machine " + m.Name + ", which cannot be compared with the revision"}
	}
	return reach.Uncovered
}

// mustGo reports whether a Machine is to be replaced whatever has changed.
func (o *Observation) mustGo(m Machine) bool { return o.restartDue(m) || m.DeleteRequested }

// couldUpdate reports whether keelson-node is the way to bring a Machine to the admitted revision.
func (o *Observation) couldUpdate(m Machine) bool {
	return o.UpdatesInPlace() && len(o.obstacles(m, m.ToAdmitted, o.Admitted)) == 0 && !o.mustGo(m)
}

// inPlace reports whether it is to do so now. After a failure only a renewal passes the gates, and that would fail in the same way.
func (o *Observation) inPlace(m Machine) bool { return o.couldUpdate(m) && !o.hasFailed(o.Admitted) }

// refreshDue reports whether a Machine is due for a Secret's new content. No Machine is ever replaced for that.
func (o *Observation) refreshDue(m Machine) bool {
	return m.ToAdmitted.Refreshes && m.MatchesAdmitted && o.couldUpdate(m)
}

// OthersRunAnotherRevision reports whether some Machine has neither this one's revision nor the admitted one.
func (o *Observation) OthersRunAnotherRevision(m Machine) bool {
	return slices.ContainsFunc(o.Machines, func(other Machine) bool {
		return !other.MatchesAdmitted && cmp.Or(other.Revision, other.Recovered) != cmp.Or(m.Revision, m.Recovered)
	})
}

// sparesSurge reports whether an extension gets a Machine with no new one beside it. An update may keep the Machine
// down for long and cannot be undone, so by default there is a surge first, as under Cluster API's own controller.
func (o *Observation) sparesSurge(reach Reach) bool {
	return reach.Extension != ExtensionDeclines && o.Replicas >= 3 && (o.MaxSurge == 0 || o.UpdatesInPlace())
}

// replacedFor returns why a Machine would be replaced to reach a revision, though a policy asks for updates in place.
func (o *Observation) replacedFor(m Machine, reach Reach, r Revision) []string {
	if !o.UpdatesInPlace() || m.Deleting || (reach.Extension == ExtensionCovers && o.sparesSurge(reach)) {
		return nil
	}
	return o.obstacles(m, reach, r)
}

// SpecReplacesFor names all that keeps the spec from reaching the Machines in place. It is empty unless UpdatesInPlace.
func (o *Observation) SpecReplacesFor() (causes []string) {
	for _, m := range filter(o.Machines, func(m Machine) bool { return !m.MatchesSpec }) {
		for _, cause := range o.replacedFor(m, m.ToSpec, o.Spec) {
			if !slices.Contains(causes, cause) {
				causes = append(causes, cause)
			}
		}
	}
	return causes
}

// SpecGoesInPlace reports whether the spec replaces no Machine, whatever it changes on them.
func (o *Observation) SpecGoesInPlace() bool {
	return o.UpdatesInPlace() && len(o.SpecReplacesFor()) == 0 && !slices.ContainsFunc(o.Machines, o.mustGo)
}

// requiredBy names a policy under which a replacement needs an approval, if there is one.
func (o *Observation) requiredBy() (name string, required bool) {
	mode, name := policy.InPlaceOf(o.Fleet.Policies)
	return name, mode == v1alpha1.InPlaceRequire
}
