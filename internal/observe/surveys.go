package observe

import (
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// Surveys hands what was found in the buckets to the control plane's loop. A restart loses it, and what needs it then waits.
type Surveys struct{ byCluster sync.Map }

// Survey is what was found for one Cluster under one policy.
type Survey struct {
	plan.Survey
	Cluster types.UID
	Policy  policy.Etcd
	// ID is the cluster's identity in the bucket, if that is pinned.
	ID string
	// Unopened names a snapshot that the policy's key does not open.
	Unopened string
}

// Of returns a Cluster's survey. It is the zero value if there is none, or only one of another Cluster or another store.
func (s *Surveys) Of(cluster *clusterv1.Cluster, store v1alpha1.Store) Survey {
	stored, _ := s.byCluster.Load(client.ObjectKeyFromObject(cluster))
	survey, exists := stored.(Survey)
	if !exists || survey.Cluster != cluster.UID || !equality.Semantic.DeepEqual(survey.Policy.Snapshots.Store, store) {
		return Survey{}
	}
	return survey
}

// Set replaces a Cluster's survey.
func (s *Surveys) Set(cluster client.ObjectKey, survey Survey) { s.byCluster.Store(cluster, survey) }

// Forget drops a Cluster's survey.
func (s *Surveys) Forget(cluster client.ObjectKey) { s.byCluster.Delete(cluster) }

// All yields every Cluster's survey.
func (s *Surveys) All(yield func(client.ObjectKey, Survey) bool) {
	s.byCluster.Range(func(key, survey any) bool { return yield(key.(client.ObjectKey), survey.(Survey)) })
}
