package webhooks

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// promptReader asks the API server during the first half of a request's budget, and the cache after that.
//
// An edit often comes right after the one that it depends on, which a cache may not have seen yet. But a fleet that
// rolls can slow the API server so much that no version could be edited, not even to take an upgrade back. What a late
// cache lets through is judged again by the planner.
type promptReader struct {
	live, cache client.Reader
}

func (r promptReader) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	return r.read(ctx, func(ctx context.Context, from client.Reader) error { return from.Get(ctx, key, object, opts...) })
}

func (r promptReader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return r.read(ctx, func(ctx context.Context, from client.Reader) error { return from.List(ctx, list, opts...) })
}

func (r promptReader) read(ctx context.Context, ask func(context.Context, client.Reader) error) error {
	if deadline, bounded := ctx.Deadline(); bounded {
		early, cancel := context.WithDeadline(ctx, deadline.Add(-budget/2))
		defer cancel()
		if err := ask(early, r.live); err == nil || isAnswer(err) {
			return err
		}
		// Only the API server can say that an object is missing, or answer for another shard's namespace.
		if ask(ctx, r.cache) == nil {
			return nil
		}
	}
	return ask(ctx, r.live)
}

// isAnswer tells a reply from the many forms of being too late, such as the rate limiter's refusal to wait.
func isAnswer(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || meta.IsNoMatchError(err)
}

// cacheWarmer starts the informers that promptReader falls back on. Started by the first read, each would have to list
// a whole fleet from an API server that has just proved slow. A manager that is not the leader starts none otherwise.
type cacheWarmer struct {
	informers cache.Informers
}

func (cacheWarmer) NeedLeaderElection() bool { return false }

// Start logs a kind that cannot be watched, which is still read from the API server.
func (w cacheWarmer) Start(ctx context.Context) error {
	for _, kind := range []client.Object{
		&clusterv1.Cluster{}, &clusterv1.Machine{}, &clusterv1.MachineDeployment{}, &clusterv1.MachinePool{}, &bootstrapv1.KubeadmConfig{},
	} {
		if _, err := w.informers.GetInformer(ctx, kind, cache.BlockUntilSynced(false)); err != nil && !meta.IsNoMatchError(err) {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot cache a kind for the webhooks")
		}
	}
	return nil
}

// cachedCRDs asks the API server for all but the metadata of CRDs, which Cluster API's code reads many times over.
type cachedCRDs struct {
	client.Reader
	cache client.Reader
}

func (r cachedCRDs) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	if partial, ok := object.(*metav1.PartialObjectMetadata); ok && partial.Kind == "CustomResourceDefinition" {
		return r.cache.Get(ctx, key, object, opts...)
	}
	return r.Reader.Get(ctx, key, object, opts...)
}

// readingFrom is a client whose reads go to another reader.
type readingFrom struct {
	client.Client
	reader client.Reader
}

func (c readingFrom) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	return c.reader.Get(ctx, key, object, opts...)
}

func (c readingFrom) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return c.reader.List(ctx, list, opts...)
}
