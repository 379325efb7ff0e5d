package topology_test

import (
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/capi/topology"
	"github.com/keelson/keelson/internal/limit/confine"
)

func TestAClassThatPassedALimitIsNotEvaluatedForItsOtherClusters(t *testing.T) {
	g := NewWithT(t)
	c, cluster := classOf(func(spec *clusterv1.ClusterClassSpec) { addCommand(spec, "", endless) })
	evaluator := topology.Evaluator{Client: c, Guard: &topology.Guard{}}
	_, err := evaluator.Steps(t.Context(), cluster)
	g.Expect(err).To(Satisfy(confine.IsLimit))
	cluster.Name = "second"
	_, err = evaluator.Steps(t.Context(), cluster)
	g.Expect(err).To(BeAssignableToTypeOf(&topology.CannotTellError{}))
}
