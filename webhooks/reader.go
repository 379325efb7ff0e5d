package webhooks

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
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

// Get implements client.Reader.
func (r promptReader) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	return r.read(ctx, func(ctx context.Context, from client.Reader) error { return from.Get(ctx, key, object, opts...) })
}

// List implements client.Reader.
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

// readingFrom is a client whose reads go to another reader.
type readingFrom struct {
	client.Client
	reader client.Reader
}

// Get implements client.Reader.
func (c readingFrom) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	return c.reader.Get(ctx, key, object, opts...)
}

// List implements client.Reader.
func (c readingFrom) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return c.reader.List(ctx, list, opts...)
}
