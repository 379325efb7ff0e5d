package revision_test

import (
	"testing"

	. "github.com/onsi/gomega"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/revision"
)

func TestAMachinesPortIsTheOneThatKubeadmGaveIt(t *testing.T) {
	g, m := NewWithT(t), revision.Machine{Config: &bootstrapv1.KubeadmConfig{}}
	spec := &m.Config.Spec
	g.Expect(m.APIServerPort()).To(BeEquivalentTo(6443))
	spec.InitConfiguration.LocalAPIEndpoint.BindPort = 1
	g.Expect(m.APIServerPort()).To(BeEquivalentTo(1))
	spec.JoinConfiguration.ControlPlane = &bootstrapv1.JoinControlPlane{}
	g.Expect(m.APIServerPort()).To(BeEquivalentTo(6443), "a join does not read initConfiguration")
	spec.JoinConfiguration.ControlPlane.LocalAPIEndpoint.BindPort = 2
	g.Expect(m.APIServerPort()).To(BeEquivalentTo(2))
	spec.ClusterConfiguration.APIServer.ExtraArgs = []bootstrapv1.Arg{{Name: "secure-port", Value: new("3")}}
	g.Expect(m.APIServerPort()).To(BeEquivalentTo(3))
}
