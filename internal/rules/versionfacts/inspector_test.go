package versionfacts_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/scheme"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
)

var (
	cluster = &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "prod"}}
	v       = semver.MustParse
)

func serving(objects ...client.Object) client.Client {
	return fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(objects...).Build()
}

// connected is a connection to one workload cluster.
type connected struct{ client.Client }

func (c connected) GetUncachedClient(context.Context, client.ObjectKey) (client.Client, error) {
	return c.Client, nil
}

func inCluster(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "team", Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: "prod"}}
}

// controlPlaneMachine has joined if it is given a Node's name.
func controlPlaneMachine(name, version, node string) *clusterv1.Machine {
	machine := &clusterv1.Machine{ObjectMeta: inCluster(name), Spec: clusterv1.MachineSpec{Version: version, ProviderID: "cloud://" + name}}
	machine.Labels[clusterv1.MachineControlPlaneLabel] = ""
	machine.Spec.Bootstrap.ConfigRef = clusterv1.ContractVersionedObjectReference{Kind: "KubeadmConfig", Name: name}
	machine.Status.NodeRef.Name = node
	return machine
}

func provider(name, release string) client.Object {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3", "kind": "Provider",
		"metadata": map[string]any{"namespace": "capi-system", "name": name}, "version": release,
	}}
}

func factsFor(t *testing.T, target string, workload versionfacts.RemoteClusters, objects ...client.Object) versions.Facts {
	management := serving(objects...)
	inspector := &versionfacts.Inspector{Client: management, APIReader: management, Clusters: workload}
	facts, err := inspector.Facts(t.Context(), cluster, &controlplanev1.KubeadmControlPlane{}, v(target))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return facts
}

func TestOnlyMachinesThatHaveJoinedCount(t *testing.T) {
	g := NewWithT(t)
	served := &bootstrapv1.KubeadmConfig{ObjectMeta: inCluster("moved")}
	served.Annotations = map[string]string{clusterv1.MachineCertificatesExpiryDateAnnotation: "2030-01-01T00:00:00Z"}
	foreign := controlPlaneMachine("foreign", "v1.30.0", "node")
	foreign.Labels[clusterv1.ClusterNameLabel] = "other"
	inspector := &versionfacts.Inspector{Client: serving(
		controlPlaneMachine("joined", "v1.34.1", "node"), controlPlaneMachine("moved", "v1.33.2", ""), served,
		controlPlaneMachine("booting", "v1.35.0", ""), &bootstrapv1.KubeadmConfig{ObjectMeta: inCluster("booting")}, foreign,
	)}
	g.Expect(inspector.APIServers(t.Context(), cluster)).To(HaveExactElements(v("1.33.2"), v("1.34.1")))
	// Of the Machine that has lost its KubeadmConfig, it is known only that it has joined.
	g.Expect(inspector.JoinedSpecs(t.Context(), cluster)).To(ConsistOf(BeZero(), HaveField("Version", v("1.33.2"))))
}

func TestWorkersAreListedGroupsFirstUnlessNoRuleNeedsThem(t *testing.T) {
	g := NewWithT(t)
	deployment := &clusterv1.MachineDeployment{ObjectMeta: inCluster("z")}
	deployment.Spec.Template.Spec.Version = "v1.32.0"
	deployment.Labels[clusterv1.ClusterTopologyOwnedLabel] = ""
	lagging := &clusterv1.Machine{ObjectMeta: inCluster("a"), Spec: clusterv1.MachineSpec{Version: "v1.32.0"}}
	lagging.Status.NodeInfo = &corev1.NodeSystemInfo{KubeletVersion: "v1.31.4"}
	objects := []client.Object{
		controlPlaneMachine("old", "v1.33.0", "old"), controlPlaneMachine("new", "v1.34.0", "new"),
		deployment, lagging, &clusterv1.Machine{ObjectMeta: inCluster("unversioned")},
	}
	for _, target := range []string{"1.33.1", "1.35.0"} {
		g.Expect(factsFor(t, target, nil, objects...).Workers).To(HaveExactElements(
			versions.Worker{Kind: "MachineDeployment", Name: "z", Version: v("1.32.0"), FollowsTopology: true},
			versions.Worker{Kind: "Machine", Name: "a", Version: v("1.31.4")},
		), target)
	}
	g.Expect(factsFor(t, "1.34.5", nil, objects...).Workers).To(BeEmpty())
}

func TestAClustersRole(t *testing.T) {
	node := func(providerID string) client.Object {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}, Spec: corev1.NodeSpec{ProviderID: providerID}}
	}
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "clusters.cluster.x-k8s.io"}}
	managing := connected{serving(crd, provider("bootstrap-kubeadm", "v9.0.0"), provider("cluster-api", "v1.12.3"))}
	for name, c := range map[string]struct {
		target, localNode string
		workload          versionfacts.RemoteClusters
		role              versions.Role
		release           string
	}{
		"its Node is local":       {"1.35.0", "cloud://first", nil, versions.SelfHosted, "1.13.1"},
		"only the name is local":  {"1.35.0", "cloud://other", connected{serving()}, versions.Workload, "0.0.0"},
		"it has the Cluster CRD":  {"1.35.0", "", managing, versions.Management, "1.12.3"},
		"it cannot be reached":    {"1.35.0", "", nil, versions.Unknown, "0.0.0"},
		"it has the minor anyway": {"1.34.9", "", nil, versions.Workload, "0.0.0"},
	} {
		first := controlPlaneMachine("first", "v1.34.0", "node")
		facts := factsFor(t, c.target, c.workload, first, node(c.localNode), provider("cluster-api", "v1.13.1"))
		NewWithT(t).Expect(facts).To(And(HaveField("Role", c.role), HaveField("ClusterAPI", v(c.release))), name)
	}
}

func TestOverridesComeFromBothObjects(t *testing.T) {
	g := NewWithT(t)
	annotated, kcp := cluster.DeepCopy(), &controlplanev1.KubeadmControlPlane{}
	annotated.Annotations = map[string]string{v1alpha1.AllowVersionAnnotation: " v1.36.2", v1alpha1.AllowFeatureGatesAnnotation: "A, B,"}
	kcp.Annotations = map[string]string{v1alpha1.AllowVersionAnnotation: "1.33", v1alpha1.AllowFeatureGatesAnnotation: "C"}
	g.Expect(versionfacts.Annotated(annotated, kcp).AllowedMinors).To(ConsistOf(
		versions.Minor{Major: 1, Minor: 36}, versions.Minor{Major: 1, Minor: 33}))
	g.Expect(versionfacts.Annotated(nil, kcp).AllowedMinors).To(HaveLen(1))
	g.Expect(versionfacts.AllowedGates(annotated.Annotations, kcp.Annotations)).To(ConsistOf("A", "B", "C"))
	g.Expect(versionfacts.ParseAllowedMinor("yes")).Error().To(MatchError(ContainSubstring("allows nothing")))
}

func TestTheTagOfCoreDNSIsNotASidecars(t *testing.T) {
	g := NewWithT(t)
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "coredns"}}
	deployment.Spec.Template.Spec.Containers = []corev1.Container{
		{Name: "proxy", Image: "example.com/proxy:v9"}, {Name: "coredns", Image: "example.com/coredns:v1.12.1"},
	}
	g.Expect(versionfacts.CoreDNSTag(t.Context(), serving(deployment))).To(Equal("v1.12.1"))
	g.Expect(versionfacts.CoreDNSTag(t.Context(), serving())).To(BeEmpty())
}

func TestABlockedManagementClusterRefusesOnlyAFreshInstall(t *testing.T) {
	g := NewWithT(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"gitVersion": "v1.36.1-vendor.2"}`))
	}))
	defer server.Close()
	check := func(objects ...client.Object) (string, error) {
		return versionfacts.CheckManagementCluster(t.Context(), &rest.Config{Host: server.URL}, serving(objects...), versions.Ranges{})
	}
	tooOld := provider("cluster-api", "v1.12.3")
	g.Expect(check()).To(BeEmpty())
	g.Expect(check(tooOld)).Error().To(MatchError(ContainSubstring("v1.12.3 supports up to 1.35")))
	g.Expect(check(tooOld, &controlplanev1.KubeadmControlPlane{ObjectMeta: inCluster("prod")})).To(ContainSubstring("keeps serving"))
}
