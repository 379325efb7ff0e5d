package plan

import (
	"slices"

	"github.com/keelson/keelson/api/v1alpha1"
)

// refusedHold keeps back a revision whose Machines are known not to come up. Admission refuses such an edit, but
// another controller's webhook may have taken it, an override may have been removed, or the cluster may have moved on.
func (o *Observation) refusedHold() *Hold {
	if o.Spec.Refused == "" {
		return nil
	}
	return &Hold{Reason: v1alpha1.ConfigurationRefusedReason, Message: o.Spec.Refused}
}

// Stranded returns the Machines in a failure domain that the Cluster no longer offers. None is replaced for that
// alone, but each goes before its peers.
func (o *Observation) Stranded() []Machine {
	// Until its infrastructure is provisioned, as after a move, a Cluster offers no domain at all.
	if o.Unmanageable != "" || o.Deleting {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(o.Machines), func(m Machine) bool {
		return m.Deleting || m.FailureDomain == "" || slices.Contains(o.FailureDomains, m.FailureDomain)
	})
}
