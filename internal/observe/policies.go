package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/policy"
)

// policies sets the policies that select the Cluster, and notes every policy that can be read.
func (o *Observer) policies(ctx context.Context, state *State, from Freshness) {
	all, err := o.look().policies.get(func() (parsedPolicies, error) { return o.listPolicies(ctx, from) })
	if err != nil {
		fleetUnreadable(ctx, state, "RolloutPolicies", err)
		return
	}
	if len(all.valid)+len(all.invalid) == 0 {
		return
	}
	if state.subject, err = o.subjectOf(ctx, state.Cluster); err != nil {
		fleetUnreadable(ctx, state, "The Cluster's namespace and its labels", err)
		return
	}
	facts := &state.Observation.Fleet
	for _, p := range all.invalid {
		if p.Selects(state.subject) {
			facts.Unreadable = fmt.Sprintf("No rollout starts until RolloutPolicy %s is corrected or deleted: %v", p.Name, p.cause)
		}
	}
	state.policies = all.valid
	for _, p := range state.policies {
		if p.Selects(state.subject) {
			facts.Policies = append(facts.Policies, p)
		}
	}
}

func (o *Observer) listPolicies(ctx context.Context, from Freshness) (parsedPolicies, error) {
	if o.AssumedPolicies != nil {
		return parsePolicies(o.AssumedPolicies.Items), nil
	}
	if o.PoliciesCached != nil && o.PoliciesCached.Load() {
		var cached v1alpha1.RolloutPolicyList
		err := o.Cached.List(ctx, &cached, client.UnsafeDisableDeepCopy)
		if err != nil || from == fromCache || o.areStored(ctx, cached.Items) {
			return parsePolicies(cached.Items), err
		}
	}
	var live v1alpha1.RolloutPolicyList
	if err := o.Live.List(ctx, &live, client.UnsafeDisableDeepCopy); err != nil && (!o.WithoutPolicies || !meta.IsNoMatchError(err)) {
		return parsedPolicies{}, err
	}
	return parsePolicies(live.Items), nil
}

// areStored reports whether the API server is known to have just these policies, with the same specs.
// It asks only for their metadata, since to decode a few hundred whole would cost more than all the rest of a step.
func (o *Observer) areStored(ctx context.Context, policies []v1alpha1.RolloutPolicy) bool {
	var stored metav1.PartialObjectMetadataList
	stored.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("RolloutPolicyList"))
	if o.Live.List(ctx, &stored) != nil {
		return false
	}
	given, found := sets.New[specVersion](), sets.New[specVersion]()
	for i := range policies {
		given.Insert(specOf(&policies[i]))
	}
	for i := range stored.Items {
		found.Insert(specOf(&stored.Items[i]))
	}
	return given.Equal(found)
}

// subjectOf asks the API server about a namespace that is too new for the cache.
func (o *Observer) subjectOf(ctx context.Context, cluster *clusterv1.Cluster) (policy.Subject, error) {
	subject, err := fleet.SubjectOf(ctx, o.Cached, cluster)
	if apierrors.IsNotFound(err) {
		return fleet.SubjectOf(ctx, o.Live, cluster)
	}
	return subject, err
}

// parsedPolicies has each list in the order of the names.
type parsedPolicies struct {
	valid   []policy.Policy
	invalid []invalidPolicy
}

type invalidPolicy struct {
	policy.Policy
	cause error
}

// parsePolicies leaves the objects as they are, since they may be a cache's own.
func parsePolicies(objects []v1alpha1.RolloutPolicy) (all parsedPolicies) {
	byName := make([]*v1alpha1.RolloutPolicy, len(objects))
	for i := range objects {
		byName[i] = &objects[i]
	}
	slices.SortFunc(byName, func(a, b *v1alpha1.RolloutPolicy) int { return cmp.Compare(a.Name, b.Name) })
	all.valid = make([]policy.Policy, 0, len(objects))
	for _, object := range byName {
		if p, errs := policy.Parse(object); len(errs) == 0 {
			all.valid = append(all.valid, p)
		} else {
			all.invalid = append(all.invalid, invalidPolicy{p, errs[0]})
		}
	}
	return all
}

// ValidPolicies returns those that parse, in the order of their names.
func ValidPolicies(objects []v1alpha1.RolloutPolicy) []policy.Policy {
	return parsePolicies(objects).valid
}

func fleetUnreadable(ctx context.Context, state *State, what string, err error) {
	log.FromContext(ctx).Error(err, "Cannot read what RolloutPolicy needs")
	state.Observation.Fleet.Unreadable = what + " cannot be read, and no rollout starts until they can: " +
		"check that Keelson's CRDs and ClusterRole are installed, and see its log"
}
