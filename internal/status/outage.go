package status

import (
	"cmp"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

func (r *Report) setOutage() {
	if r.pass.Reconnecting && r.pass.Outage != nil && r.pass.Outage.Reason != v1alpha1.KubeconfigRefusedReason {
		// A manager that has yet to connect knows nothing new, unless it will not even try.
		return
	}
	outage := cmp.Or(r.pass.Outage, &plan.Outage{})
	r.flag(v1alpha1.OutageCondition, r.pass.Outage != nil, outage.Reason, v1alpha1.NoOutageReason, outage.Message)
}
