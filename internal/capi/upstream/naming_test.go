package upstream_test

import (
	"testing"

	. "github.com/onsi/gomega"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/limit/confine"
)

const endlessName = "{{ range 100000000000 }}{{ end }}{{ .random }}"

func namedBy(template string) *controlplanev1.KubeadmControlPlane {
	kcp := &controlplanev1.KubeadmControlPlane{}
	kcp.Name, kcp.Spec.Version, kcp.Spec.Replicas, kcp.Spec.MachineNaming.Template = "plane", "v1.34.3", new(int32(1)), template
	kcp.Spec.MachineTemplate.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{APIGroup: "a.io", Kind: "A", Name: "a"}
	return kcp
}

func TestMachineNameFollowsTheTemplateWithinTheLimits(t *testing.T) {
	g := NewWithT(t)
	cluster := &clusterv1.Cluster{}
	cluster.Name = "production"
	for template, want := range map[string]string{
		"":                                  `^plane-\w{5}$`,
		"{{ .cluster.name }}-{{ .random }}": `^production-\w{5}$`,
		`{{ printf "%.4s" .cluster.name }}-{{ .random }}`: `^prod-\w{5}$`,
	} {
		g.Expect(upstream.MachineName(t.Context(), namedBy(template), cluster)).To(MatchRegexp(want))
	}
	g.Expect(upstream.MachineName(t.Context(), namedBy(endlessName), cluster)).Error().To(Satisfy(confine.IsLimit))
	g.Expect(upstream.NewMachine(namedBy(endlessName), cluster, "")).Error().NotTo(HaveOccurred())
}

func TestValidationRunsANamingTemplateWithinTheLimits(t *testing.T) {
	g := NewWithT(t)
	for template, cause := range map[string]string{
		endlessName: "limit of 1s of processor time",
		`{{ $s := "padding" }}{{ range 40 }}{{ $s = print $s $s }}{{ end }}{{ .random }}`: "more than the limit of",
		"{{ .cluster.name }}":           "{{ .random }} is missing",
		`{{ print "A_" }}{{ .random }}`: "not be valid Kubernetes object names",
	} {
		refusal := ConsistOf(And(HaveField("Field", "spec.machineNaming.template"), HaveField("Detail", ContainSubstring(cause))))
		g.Expect(upstream.ValidateCreate(t.Context(), namedBy(template))).To(refusal)
		g.Expect(upstream.ValidateUpdate(t.Context(), namedBy(""), namedBy(template))).To(refusal)
		g.Expect(upstream.ValidateUpdate(t.Context(), namedBy(template), namedBy(template))).To(BeEmpty(), "it is stored already")
	}
	g.Expect(upstream.ValidateCreate(t.Context(), namedBy(`{{ print "a" }}{{ .random }}`))).To(BeEmpty())
}
