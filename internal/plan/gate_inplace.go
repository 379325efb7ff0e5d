package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// specNeedsReplacementGate keeps back a spec that cannot reach the Machines in place, where a policy requires that.
func (o *Observation) specNeedsReplacementGate() *ShutGate {
	if o.specApproved() {
		return nil
	}
	return o.needsReplacement(o.SpecReplacesFor(), o.Spec)
}

// needsReplacementGate is for a Machine that turns out to need replacing only once the revision is admitted.
func (o *Observation) needsReplacementGate() *ShutGate {
	for _, m := range o.Machines {
		if !m.MatchesAdmitted && o.isDue(m) && !o.mustGo(m) && !o.approvedSince(o.unfitSince(m)) {
			if shut := o.needsReplacement(o.replacedFor(m, m.ToAdmitted, o.Admitted), o.Admitted); shut != nil {
				return shut
			}
		}
	}
	return nil
}

func (o *Observation) needsReplacement(causes []string, r Revision) *ShutGate {
	name, required := o.requiredBy()
	if !required || len(causes) == 0 {
		return nil
	}
	const format = "RolloutPolicy %s requires updates in place, and new Machines are needed because of %s. " +
		"To have them, run kubectl keelson approve, or set the annotation %s=%s"
	message := fmt.Sprintf(format, name, abridge(causes), v1alpha1.ApprovedRevisionAnnotation, r.Name)
	return &ShutGate{Reason: v1alpha1.NeedsReplacementReason, Message: message}
}

// unfitSince returns when a Machine's node was found unfit for the admitted revision, or zero. Whoever approved before then was told
// that the Machine would stay.
func (o *Observation) unfitSince(m Machine) time.Time {
	if m.Update.State == UpdateUnfit && m.Update.isFor(o.Admitted) {
		return m.Update.Since
	}
	return time.Time{}
}

// approvedSince reports whether an approval that is no older than a time covers the admitted revision.
func (o *Observation) approvedSince(t time.Time) bool {
	return slices.ContainsFunc([]Approval{o.approved(), o.expedited()}, func(a Approval) bool {
		return !a.Given.Before(t) && (a.covers(o.Admitted) || (o.Spec.Name == o.Admitted.Name && o.approvesSpec(a)))
	})
}

// AwaitsNewApproval reports whether a rollout waits for an approval, though it may have had one to begin.
func (o *Observation) AwaitsNewApproval() bool {
	return o.needsReplacementGate() != nil || o.failureStalls()
}

// Failure is the last update in place that did not work. The zero value is none.
// It is in the Record, and not on the Machine, since it must outlast that Machine.
type Failure struct {
	// Order is the ID of the Update.
	Order    string    `json:"order"`
	Revision string    `json:"revision"`
	Inputs   string    `json:"inputs,omitempty"`
	At       time.Time `json:"at"`
	// What is a sentence about the Machine, with the last words of its component.
	What string `json:"what"`
	// PastUndoing is true if the node runs the revision all the same, and may have written what no earlier one can read.
	PastUndoing bool `json:"pastUndoing,omitempty"`
}

// hasFailed reports whether a revision, with the content that its Secrets have now, is the one that did not work.
func (o *Observation) hasFailed(r Revision) bool {
	failure := o.Record.Failure
	isRetried := slices.ContainsFunc([]Approval{o.approved(), o.expedited()}, func(a Approval) bool {
		return a.names(r) && a.Given.After(failure.At)
	})
	return Update{Revision: failure.Revision, Inputs: failure.Inputs}.isFor(r) && !isRetried
}

// failedBeforeAnyMachine reports whether the admitted revision has failed on the first node. Repair then goes back to the one that works.
func (o *Observation) failedBeforeAnyMachine() bool {
	failure := o.Record.Failure
	return failure.Revision == o.Admitted.Name && !failure.PastUndoing && o.builtFrom(o.Admitted.Name) < 0
}

func (o *Observation) specFailedGate() *ShutGate { return o.failedGate(o.Spec) }

func (o *Observation) admittedFailedGate() *ShutGate { return o.failedGate(o.Admitted) }

func (o *Observation) failedGate(r Revision) *ShutGate {
	if !o.hasFailed(r) {
		return nil
	}
	return &ShutGate{Reason: v1alpha1.UpdateFailedReason, Message: o.Record.Failure.explain()}
}

func (f Failure) explain() string {
	return f.What + ". No other Machine is touched: fix that or revert it, or have it tried again with kubectl keelson approve"
}
