package topology_test

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/capi/topology"
)

func TestAClassThatCannotBeEvaluatedSaysWhy(t *testing.T) {
	type spec = clusterv1.ClusterClassSpec
	external := []clusterv1.ClusterClassPatch{{Name: "extension", External: &clusterv1.ExternalPatchDefinition{}}}
	for name, c := range map[string]struct {
		edit func(*spec)
		want OmegaMatcher
	}{
		"another provider":   {func(s *spec) { s.ControlPlane.TemplateRef.Kind = "OtherTemplate" }, MatchError(topology.ErrOtherProvider)},
		"an external patch":  {func(s *spec) { s.Patches = external }, BeAssignableToTypeOf(&topology.CannotTellError{})},
		"a missing template": {func(s *spec) { s.Infrastructure.TemplateRef.Name = "gone" }, BeAssignableToTypeOf(&topology.MissingError{})},
		"a faulty patch":     {func(s *spec) { addCommand(s, "", "{{ hunter2") }, BeAssignableToTypeOf(&topology.RefusedError{})},
	} {
		server, cluster := classOf(c.edit)
		_, err := topology.ControlPlanesAt(t.Context(), server, cluster, []string{"v1.34.3"})
		NewWithT(t).Expect(err).To(And(c.want, Satisfy(topology.IsAnswer)), name)
	}
}

func TestARefusalDoesNotQuoteAPatchsTemplate(t *testing.T) {
	refusal := &topology.RefusedError{What: "it fails", Cause: errors.New(`bad template: "password: \"hunter2\"": unclosed action`)}
	NewWithT(t).Expect(refusal).To(MatchError("it fails: bad template: unclosed action"))
}
