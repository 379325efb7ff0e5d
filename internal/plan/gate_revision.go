package plan

import (
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// refusedGate keeps back a revision whose Machines are known not to come up. Admission refuses such an edit, but
// another controller's webhook may have taken it, an override may have been removed, or the cluster may have moved on.
func (o *Observation) refusedGate() *ShutGate {
	if o.Spec.Refused == "" {
		return nil
	}
	shut := &ShutGate{Reason: v1alpha1.ConfigurationRefusedReason, Message: o.Spec.Refused}
	if o.Spec.RefersToSecrets {
		// The fault may be in one of them, and they are not watched.
		shut.Until = o.unavailable(o.Spec.Refused).Until
	}
	return shut
}

// unavailable is the gate that is shut for want of an object that is not watched. It is nil if there is no cause.
func (o *Observation) unavailable(cause string) *ShutGate {
	if cause == "" {
		return nil
	}
	return &ShutGate{Reason: v1alpha1.RevisionUnavailableReason, Message: cause, Until: o.Now.Add(10 * time.Second)}
}

func (o *Observation) unbuildableGate() *ShutGate { return o.unavailable(o.Spec.Unbuildable) }

func (o *Observation) incomparableGate() *ShutGate { return o.unavailable(o.Incomparable) }

// unstorableGate lets a revision that has no Secret through only where AdmittedSource would then honour it.
func (o *Observation) unstorableGate() *ShutGate {
	if o.ungated() && !slices.Contains(o.History, o.Spec.Name) {
		return nil
	}
	return o.unavailable(o.Spec.Unstorable)
}

func (o *Observation) unreadableGate() *ShutGate {
	switch {
	case o.Fleet.Unreadable != "":
		return &ShutGate{Reason: v1alpha1.PolicyUnreadableReason, Message: o.Fleet.Unreadable, Until: o.Now.Add(30 * time.Second)}
	case o.Admitted.Damage != "":
		return &ShutGate{Reason: v1alpha1.RevisionUnavailableReason, Message: o.Admitted.Damage}
	}
	return nil
}
