// Package policystatus is the controller that writes each RolloutPolicy's status.
package policystatus

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/wake"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/record"
)

// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=rolloutpolicies,verbs=get;list;watch
// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=rolloutpolicies/status,verbs=update

type controlPlane = controlplanev1.KubeadmControlPlane

// policyStatus counts each policy's control planes. The counts are for people: no decision reads them.
type policyStatus struct {
	client client.Client
	// written is what this manager last wrote to each policy. The controller has one worker, so it needs no lock.
	written map[string]writtenStatus
}

type writtenStatus struct {
	UID    types.UID
	Status v1alpha1.RolloutPolicyStatus
}

// Setup adds the controller to a manager.
func Setup(mgr ctrl.Manager) error {
	r := &policyStatus{client: mgr.GetClient(), written: map[string]writtenStatus{}}
	allPolicies := wake.All(r.client, &v1alpha1.RolloutPolicyList{})
	// A count goes through the whole fleet, so the changes of two seconds share one.
	all := wake.After(2*time.Second, allPolicies)
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.RolloutPolicy{}).
		// One policy's edit can close or open a cycle in another.
		Watches(&v1alpha1.RolloutPolicy{}, handler.EnqueueRequestsFromMapFunc(allPolicies),
			builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&controlplanev1.KubeadmControlPlane{}, all, wake.OnChange(func(a, b *controlplanev1.KubeadmControlPlane) bool {
			trouble := func(kcp *controlPlane) fleet.Trouble {
				return observe.Member(kcp, &clusterv1.Cluster{}, nil).Stage.Trouble
			}
			return record.StatusOf(a).Phase != record.StatusOf(b).Phase || trouble(a) != trouble(b)
		})).
		Watches(&clusterv1.Cluster{}, all, wake.OnChange(func(a, b *clusterv1.Cluster) bool {
			return a.Generation != b.Generation || !maps.Equal(a.Labels, b.Labels) || observe.WorkersChanged(a, b)
		})).
		Watches(&corev1.Namespace{}, all, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Complete(r)
}

// Reconcile updates one policy's status.
func (r *policyStatus) Reconcile(ctx context.Context, req ctrl.Request) (result ctrl.Result, err error) {
	object := &v1alpha1.RolloutPolicy{}
	if err := r.client.Get(ctx, req.NamespacedName, object); err != nil {
		delete(r.written, req.Name)
		return result, client.IgnoreNotFound(err)
	}
	parsed, errs := policy.Parse(object)
	counts, stalled, err := r.count(ctx, parsed)
	if err != nil {
		return result, err
	}
	updated := v1alpha1.RolloutPolicyStatus{
		ObservedGeneration: object.Generation, Current: counts[plan.PhaseCurrent], Held: counts[plan.PhaseHeld],
		Rolling: counts[plan.PhaseRolling], Stalled: counts[plan.PhaseStalled],
	}
	earlier, err := r.earlierStages(ctx, object)
	if err != nil {
		return result, err
	}
	if updated.Tolerated, err = r.tolerated(ctx, parsed, earlier); err != nil {
		return result, err
	}
	now := time.Now()
	updated.Conditions = conditionsOf(object, append(errs, policy.CheckCycle(object, earlier)...), parsed, stalled, now)
	freeze, _ := parsed.FreezeAt(now)
	changes := []time.Time{freeze.Until, parsed.NextFreeze(now)}
	if len(errs) == 0 && len(parsed.Windows) > 0 {
		updated.NextWindow = &metav1.Time{Time: parsed.NextOpening(now)}
		changes = append(changes, updated.NextWindow.Time)
	}
	if changes = slices.DeleteFunc(changes, time.Time.IsZero); len(changes) > 0 {
		result.RequeueAfter = slices.MinFunc(changes, time.Time.Compare).Sub(now)
	}
	// Shards of different namespaces count differently, and would correct each other for ever.
	news := writtenStatus{object.UID, *updated.DeepCopy()}
	for i := range news.Status.Conditions {
		news.Status.Conditions[i].LastTransitionTime = metav1.Time{}
	}
	if equality.Semantic.DeepEqual(object.Status, updated) || equality.Semantic.DeepEqual(r.written[req.Name], news) {
		return result, nil
	}
	delete(r.written, req.Name)
	updated.DeepCopyInto(&object.Status)
	switch err := r.client.Status().Update(ctx, object); {
	case err == nil:
		r.written[req.Name] = news
	case !apierrors.IsNotFound(err) && !apierrors.IsConflict(err):
		return ctrl.Result{}, fmt.Errorf("writing the policy's status: %w", err)
	}
	return result, nil
}

// count also names the control planes that are stalled.
func (r *policyStatus) count(ctx context.Context, p policy.Policy) (counts map[plan.Phase]int32, stalled []string, err error) {
	counts = map[plan.Phase]int32{}
	err = r.eachOf(ctx, p, func(kcp *controlPlane, _ *clusterv1.Cluster) {
		phase := record.StatusOf(kcp).Phase
		counts[phase]++
		if phase == plan.PhaseStalled {
			stalled = append(stalled, client.ObjectKeyFromObject(kcp).String())
		}
	})
	return counts, stalled, err
}

// earlierStages follows spec.after, the nearest first, until a policy is missing or comes a second time.
func (r *policyStatus) earlierStages(ctx context.Context, object *v1alpha1.RolloutPolicy) (stages []v1alpha1.RolloutPolicy, _ error) {
	seen := sets.New[string]()
	for after := object.Spec.After; after != nil && !seen.Has(after.Policy); {
		seen.Insert(after.Policy)
		var stage v1alpha1.RolloutPolicy
		if err := r.client.Get(ctx, client.ObjectKey{Name: after.Policy}, &stage, client.UnsafeDisableDeepCopy); err != nil {
			return stages, client.IgnoreNotFound(err)
		}
		stages, after = append(stages, stage), stage.Spec.After
	}
	return stages, nil
}

// tolerated names the control planes of the earlier stage that are held, paused or down, unless they are too many.
func (r *policyStatus) tolerated(ctx context.Context, p policy.Policy, stages []v1alpha1.RolloutPolicy) (troubles []string, err error) {
	if len(stages) == 0 || p.Tolerate == 0 {
		return nil, nil
	}
	earlier, _ := policy.Parse(&stages[0]) // Its own status says what is wrong with it.
	err = r.eachOf(ctx, earlier, func(kcp *controlPlane, cluster *clusterv1.Cluster) {
		if m := observe.Member(kcp, cluster, nil); m.Stage.Counts && m.Stage.Trouble.Tolerable() {
			troubles = append(troubles, m.Key.String()+" "+m.Stage.Trouble.String())
		}
	})
	if len(troubles) > p.Tolerate {
		return nil, err
	}
	slices.Sort(troubles)
	return troubles, err
}

// eachOf visits the control planes that a policy selects. The objects are the cache's own, and must not be changed.
func (r *policyStatus) eachOf(ctx context.Context, p policy.Policy, visit func(*controlPlane, *clusterv1.Cluster)) error {
	var clusters clusterv1.ClusterList
	if err := r.client.List(ctx, &clusters, client.MatchingLabelsSelector{Selector: p.Clusters}, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing the policy's Clusters: %w", err)
	}
	for i := range clusters.Items {
		subject, err := fleet.SubjectOf(ctx, r.client, &clusters.Items[i])
		if err != nil {
			return err
		}
		owned := wake.ControlPlaneOf(ctx, &clusters.Items[i])
		if !p.Selects(subject) || len(owned) == 0 {
			continue
		}
		kcp := &controlplanev1.KubeadmControlPlane{}
		if err := r.client.Get(ctx, owned[0].NamespacedName, kcp, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return fmt.Errorf("reading control plane %s: %w", owned[0].NamespacedName, err)
		}
		visit(kcp, &clusters.Items[i])
	}
	return nil
}

// conditionsOf returns a policy's conditions. One whose status stays as it is keeps its time.
func conditionsOf(object *v1alpha1.RolloutPolicy, errs field.ErrorList, parsed policy.Policy, stalled []string,
	now time.Time) []metav1.Condition {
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
