package observe

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/plan"
)

type failingClusters struct {
	Clusters
	err error
}

func (f failingClusters) GetRESTConfig(context.Context, client.ObjectKey) (*rest.Config, error) {
	return nil, f.err
}

func TestTheDefaultLogSaysWhyAClusterDoesNotAnswer(t *testing.T) {
	logged := func(cause error) (lines []string) {
		logger := funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{Verbosity: 2})
		state := &State{Cluster: &clusterv1.Cluster{}, Observation: plan.Observation{Machines: []plan.Machine{{Name: "a"}}}}
		observer := &Observer{Cached: fake.NewFakeClient(), Clusters: failingClusters{err: cause}}
		observer.WithWorkload(log.IntoContext(t.Context(), logger), state)
		return lines
	}
	g := NewWithT(t)
	g.Expect(logged(errors.New("forbidden"))).To(ConsistOf(ContainSubstring("forbidden")))
	g.Expect(logged(fmt.Errorf("getting a client: %w", clustercache.ErrClusterNotConnected))).To(BeEmpty())
}
