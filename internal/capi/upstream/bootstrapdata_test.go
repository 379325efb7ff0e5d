package upstream_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/limit/confine"
)

func TestInitDataKeepsBytesThatAreNotText(t *testing.T) {
	spec := bootstrapv1.KubeadmConfigSpec{Files: []bootstrapv1.File{{Path: "/latin-1", Content: "gr\xfcn"}}}
	data, err := upstream.InitData(t.Context(), spec, &clusterv1.Cluster{}, "v1.34.3", nil)
	NewWithT(t).Expect(string(data), err).To(ContainSubstring("gr\xfcn"))
}

func TestInitDataStopsAtIgnitionsAliases(t *testing.T) {
	g := NewWithT(t)
	render := func(aliases int) error {
		spec := bootstrapv1.KubeadmConfigSpec{Format: bootstrapv1.Ignition}
		spec.Ignition.ContainerLinuxConfig.AdditionalConfig = fmt.Sprintf(
			"passwd:\n  users: [&user {name: a, ssh_authorized_keys: [&key %s, %s]}, %s]\n",
			strings.Repeat("x", 20_000), strings.Repeat("*key, ", 10*aliases), strings.Repeat("*user, ", aliases))
		_, err := upstream.InitData(t.Context(), spec, &clusterv1.Cluster{}, "v1.34.3", nil)
		return err
	}
	g.Expect(render(2)).To(Succeed())
	g.Expect(render(40)).To(Satisfy(confine.IsLimit), "written out, it has 300 MB")
}
