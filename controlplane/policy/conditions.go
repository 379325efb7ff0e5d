package policystatus

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// conditionsOf returns a policy's conditions. One whose status stays as it is keeps its time.
func conditionsOf(object *v1alpha1.RolloutPolicy, errs field.ErrorList, parsed policy.Policy, stalled []string, now time.Time) []metav1.Condition {
	conditions := slices.Clone(object.Status.Conditions)
	set := func(conditionType, cause string) {
		condition := metav1.Condition{
			Type: conditionType, Status: metav1.ConditionTrue, Reason: conditionType, Message: limit.Message(cause),
			ObservedGeneration: object.Generation, LastTransitionTime: metav1.NewTime(now.Truncate(time.Second)),
		}
		if cause == "" {
			condition.Status, condition.Reason = metav1.ConditionFalse, "Not"+conditionType
		}
		meta.SetStatusCondition(&conditions, condition)
	}
	var invalid, frozen, halted string
	if len(errs) > 0 {
		invalid = "No rollout starts until this is corrected: " + errs[0].Error()
	}
	if freeze, ok := parsed.FreezeAt(now); ok {
		frozen = plan.DescribeFreeze(parsed, freeze)
	}
	// A control plane can be stalled by the deadline of another of its policies.
	if len(stalled) > 0 && parsed.ProgressDeadline > 0 {
		halted = "No other control plane starts until the stalled rollout of " + slices.Min(stalled) + " is fixed or reverted"
	}
	set(v1alpha1.PolicyInvalidCondition, invalid)
	set(v1alpha1.PolicyFrozenCondition, frozen)
	set(v1alpha1.PolicyHaltedCondition, halted)
	return conditions
}
