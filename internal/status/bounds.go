package status

import (
	"k8s.io/apimachinery/pkg/api/meta"
	v1beta1conditions "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"

	"github.com/keelson/keelson/internal/limit"
)

// boundMessages comes last, so that it also covers what Cluster API's helpers have worded. It cannot wait until the status
// is written, because the whole message would then differ from the stored one in every pass.
func (r *Report) boundMessages() {
	boundConditions(r.state.KCP, r.KCP)
	for i, machine := range r.Machines {
		boundConditions(r.state.Machines[i].Machine, machine)
	}
}

// boundConditions leaves a message alone that is stored already, since it fits and may be another controller's.
func boundConditions(stored, computed withBothConditions) {
	current := computed.GetConditions()
	for i := range current {
		c := &current[i]
		if was := meta.FindStatusCondition(stored.GetConditions(), c.Type); was == nil || was.Message != c.Message {
			c.Message = limit.Message(c.Message)
		}
	}
	deprecated := computed.GetV1Beta1Conditions()
	for i := range deprecated {
		c := &deprecated[i]
		was := v1beta1conditions.Get(stored, c.Type)
		if was != nil && was.Message == c.Message {
			continue
		}
		c.Message = limit.Message(c.Message)
		// A v1beta1 condition gets a new time with each new message, and the whole message looked like a new one.
		if was != nil && v1beta1conditions.HasSameState(was, c) {
			c.LastTransitionTime = was.LastTransitionTime
		}
	}
}
