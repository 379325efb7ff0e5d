package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/policy"
)

// policies sets the policies that select the Cluster, and notes every policy that can be read.
func (o *Observer) policies(ctx context.Context, reader client.Reader, state *State) {
	if o.PoliciesCached == nil || !o.PoliciesCached.Load() {
		reader = o.Live
	}
	var err error
	list := o.AssumedPolicies.DeepCopy()
	if list == nil {
		list = &v1alpha1.RolloutPolicyList{}
		err = reader.List(ctx, list)
	}
	if err != nil && (!o.WithoutPolicies || !meta.IsNoMatchError(err)) {
		fleetUnreadable(ctx, state, "RolloutPolicies", err)
		return
	}
	if len(list.Items) == 0 {
		return
	}
	if state.subject, err = o.subjectOf(ctx, state.Cluster); err != nil {
		fleetUnreadable(ctx, state, "The Cluster's namespace and its labels", err)
		return
	}
	facts := &state.Observation.Fleet
	state.policies = ValidPolicies(list.Items, func(p policy.Policy, cause error) {
		if p.Selects(state.subject) {
			facts.Unreadable = fmt.Sprintf("No rollout starts until RolloutPolicy %s is corrected or deleted: %v", p.Name, cause)
		}
	})
	for _, p := range state.policies {
		if p.Selects(state.subject) {
			facts.Policies = append(facts.Policies, p)
		}
	}
}

// subjectOf asks the API server about a namespace that is too new for the cache.
func (o *Observer) subjectOf(ctx context.Context, cluster *clusterv1.Cluster) (policy.Subject, error) {
	subject, err := fleet.SubjectOf(ctx, o.Cached, cluster)
	if apierrors.IsNotFound(err) {
		return fleet.SubjectOf(ctx, o.Live, cluster)
	}
	return subject, err
}

// ValidPolicies sorts some policies by name, and returns those that parse. It calls invalid for each of the others.
func ValidPolicies(objects []v1alpha1.RolloutPolicy, invalid func(policy.Policy, error)) (valid []policy.Policy) {
	slices.SortFunc(objects, func(a, b v1alpha1.RolloutPolicy) int { return cmp.Compare(a.Name, b.Name) })
	for i := range objects {
		if p, errs := policy.Parse(&objects[i]); len(errs) == 0 {
			valid = append(valid, p)
		} else {
			invalid(p, errs[0])
		}
	}
	return valid
}

func fleetUnreadable(ctx context.Context, state *State, what string, err error) {
	log.FromContext(ctx).Error(err, "Cannot read what RolloutPolicy needs")
	state.Observation.Fleet.Unreadable = what + " cannot be read, and no rollout starts until they can: " +
		"check that Keelson's CRDs and ClusterRole are installed, and see its log"
}
