package webhooks

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// slowSource answers every Get after a delay, and signs the object with its name.
type slowSource struct {
	client.Reader
	name  string
	delay time.Duration
	err   error
}

func (s slowSource) Get(ctx context.Context, _ client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(s.delay):
		object.SetName(s.name)
		return s.err
	}
}

func TestTheCacheAnswersOnlyForAnAPIServerThatIsSlow(t *testing.T) {
	missing := apierrors.NewNotFound(schema.GroupResource{}, "a")
	for name, c := range map[string]struct {
		live, cache slowSource
		want        []string
		wantErr     error
	}{
		"a prompt server":                 {live: slowSource{delay: budget / 100}, want: []string{"live", "live", "live", "live"}},
		"a slow server":                   {live: slowSource{delay: budget / 3}, want: []string{"live", "cache", "cache", "cache"}},
		"an object that is gone":          {live: slowSource{err: missing}, wantErr: missing},
		"a throttled client":              {live: slowSource{err: errors.New("would exceed the deadline")}, want: []string{"cache", "cache", "cache", "cache"}},
		"a slow server and a blind cache": {live: slowSource{delay: budget / 3}, cache: slowSource{err: missing}, want: []string{"live", "live"}, wantErr: context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), budget)
				defer cancel()
				c.live.name, c.cache.name = "live", "cache"
				var answered []string
				var err error
				for len(answered) < 4 && err == nil {
					cluster := &clusterv1.Cluster{}
					if err = (promptReader{live: c.live, cache: c.cache}).Get(ctx, client.ObjectKey{}, cluster); err == nil {
						answered = append(answered, cluster.Name)
					}
				}
				g := NewWithT(t)
				g.Expect(answered).To(Equal(c.want))
				g.Expect(errors.Is(err, c.wantErr)).To(BeTrue(), "got %v", err)
			})
		})
	}
}
