package admission_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab/manifests"
)

const (
	v1beta1 = "v1beta1"
	v1beta2 = "v1beta2"
)

// fixture is a namespace of a test's own, and the API version that the test speaks.
type fixture struct {
	*WithT
	t              *testing.T
	api, namespace string
	joined         int
}

func newFixture(t *testing.T, api string) *fixture {
	t.Helper()
	f := &fixture{WithT: NewWithT(t), t: t, api: api}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "admission-"}}
	f.Expect(env.Client.Create(t.Context(), namespace)).To(Succeed())
	f.namespace = namespace.Name
	// The start-up rule depends on whether any control plane exists.
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		f.Expect(client.IgnoreNotFound(env.Cluster(f.namespace, name).AllowDeletion(ctx))).To(Succeed())
		kcp := &controlplanev1.KubeadmControlPlane{ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, Name: name}}
		f.Expect(client.IgnoreNotFound(env.Client.Delete(ctx, kcp))).To(Succeed())
		noFinalizers := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
		f.Expect(client.IgnoreNotFound(env.Client.Patch(ctx, kcp, noFinalizers))).To(Succeed())
	})
	return f
}

// inBothAPIs runs a test once in each API version, beside other tests.
func inBothAPIs(t *testing.T, test func(f *fixture)) {
	t.Parallel()
	aloneInBothAPIs(t, func(f *fixture) {
		f.t.Parallel()
		test(f)
	})
}

// aloneInBothAPIs runs a test once in each API version, while no other test runs.
func aloneInBothAPIs(t *testing.T, test func(f *fixture)) {
	for _, api := range []string{v1beta2, v1beta1} {
		t.Run(api, func(t *testing.T) { test(newFixture(t, api)) })
	}
}

// running makes an ordinary cluster whose control plane has one joined Machine.
func (f *fixture) running(v string, patches ...object) {
	f.t.Helper()
	f.newCluster().store()
	f.newControlPlane(version(v), merged(patches...)).store()
	f.join(v)
	f.serveAPI(http.NotFound)
}

// join adds a control-plane Machine that has a Node, and returns the name of both.
func (f *fixture) join(v string) string {
	f.t.Helper()
	f.joined++
	machine := fmt.Sprintf("%s-%d", f.namespace, f.joined)
	f.newMachine(machine, v, label(clusterv1.MachineControlPlaneLabel, ""), at("spec.providerID", "test://"+machine)).store()
	f.patch(machines, machine, at("status.nodeRef.name", machine), "status").store()
	return machine
}

// addLocalNode gives the management cluster a Node with the name of the first control-plane Machine's.
func (f *fixture) addLocalNode(providerIDPrefix string) {
	f.t.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: f.namespace + "-1"}}
	node.Spec.ProviderID = providerIDPrefix + node.Name
	f.Expect(env.Client.Create(f.t.Context(), node)).To(Succeed())
}

func (f *fixture) selfHost() { f.addLocalNode("test://") }

// becomeManager points the cluster's kubeconfig at the lab's own API server, which has the Cluster CRD.
func (f *fixture) becomeManager() {
	f.t.Helper()
	kubeconfig, err := os.ReadFile(env.Kubeconfig)
	f.Expect(err).NotTo(HaveOccurred())
	f.setKubeconfig(kubeconfig)
}

// serveAPI points the cluster's kubeconfig at a loopback server.
func (f *fixture) serveAPI(handler http.HandlerFunc) *httptest.Server {
	f.t.Helper()
	server := httptest.NewTLSServer(handler)
	f.t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server.URL, CertificateAuthorityData: authority}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name}},
		CurrentContext: name,
	})
	f.Expect(err).NotTo(HaveOccurred())
	f.setKubeconfig(kubeconfig)
	return server
}

func (f *fixture) setKubeconfig(kubeconfig []byte) {
	f.t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, Name: name + "-kubeconfig"}}
	f.Expect(client.IgnoreNotFound(env.Client.Delete(f.t.Context(), secret))).To(Succeed())
	secret.Data = map[string][]byte{"value": kubeconfig}
	f.Expect(env.Client.Create(f.t.Context(), secret)).To(Succeed())
}

// installKind adds a CRD with no schema, for a kind that belongs to a program the lab does not run.
func (f *fixture) installKind(group, apiVersion, kind string) {
	f.t.Helper()
	plural := strings.ToLower(kind) + "s"
	f.Expect(manifests.InstallCRDs(f.t.Context(), env.Client, &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + group, Labels: map[string]string{clusterv1.GroupVersion.String(): apiVersion}},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: apiVersion, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: ptr.To(true)},
				},
			}},
		},
	})).To(Succeed())
}
