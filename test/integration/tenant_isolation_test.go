package integration_test

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/test/lab"
)

// aFewPasses is ample for a pass or two, and spares a test that fails the default wait.
const aFewPasses = 45 * time.Second

//keelson:core
func TestAKubeconfigCannotNameTheManagersFiles(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Cluster API's own managers read the same Secret.
		if strings.Contains(r.UserAgent(), "keelson") {
			requests.Add(1)
		}
		http.NotFound(w, r)
	}))
	t.Cleanup(server.Close)
	g, tokenFile := NewWithT(t), filepath.Join(t.TempDir(), "token")
	g.Expect(os.WriteFile(tokenFile, []byte("made-up-for-this-test"), 0o600)).To(Succeed())
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"own": {Server: server.URL, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"own": {TokenFile: tokenFile}},
		Contexts:       map[string]*clientcmdapi.Context{"own": {Cluster: "own", AuthInfo: "own"}},
		CurrentContext: "own",
	})
	g.Expect(err).NotTo(HaveOccurred())
	const name = "token-file"
	labels := map[string]string{clusterv1.ClusterNameLabel: name}
	stored := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: name + "-kubeconfig", Labels: labels},
		Data:       map[string][]byte{secret.KubeconfigDataName: text},
	}
	g.Expect(env.EnsureNamespace(t.Context(), name)).To(Succeed())
	g.Expect(env.Client.Create(t.Context(), stored)).To(Succeed())

	s := newCluster(t, lab.ClusterSpec{Name: name})
	s.Eventually(func() bool {
		return requests.Load() > 0 || strings.HasPrefix(s.condition(v1alpha1.OutageCondition)(), "True")
	}).Should(BeTrue())
	s.Consistently(requests.Load).Should(BeZero())
	s.Expect(s.condition(v1alpha1.OutageCondition)()).To(saying("True/KubeconfigRefused", "tokenFile"))

	s.t.Log("the silence does not let a restore destroy the cluster")
	restore := &v1alpha1.EtcdRestore{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: name}}
	restore.Spec.ClusterName, restore.Spec.Snapshot = name, "any"
	s.must(env.Client.Create(s.ctx, restore))
	s.Eventually(func() string { return get(s, name, restore).Status.Message }).Should(saying("No Machine was touched", "tokenFile"))

	s.t.Log("once the Secret is deleted, Keelson makes one and connects")
	s.must(env.Client.Delete(s.ctx, stored))
	s.Eventually(s.condition(v1alpha1.OutageCondition)).Should(HavePrefix("False"))
	s.settle()
}

// This test is not parallel, since a failure would stop every other test's control plane.
func TestATenantsLeaseStopsNothing(t *testing.T) {
	s := newCluster(t, lab.ClusterSpec{Name: "tenant-lease", Mutate: withFile("old")})
	s.settle()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.cluster.Namespace, Name: observe.UpstreamLease},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new("tenant"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro()),
		},
	}
	s.must(env.Client.Create(s.ctx, lease))
	t.Cleanup(func() { s.must(env.Client.Delete(context.WithoutCancel(s.ctx), lease)) })

	s.patch(withFile("new"))
	s.Eventually(s.files, aFewPasses).Should(ContainElement("new"))
	s.Expect(s.events()).NotTo(ContainElement(HavePrefix(v1alpha1.OtherControllerReason)))
	s.Expect(s.keelson("doctor")).NotTo(exits(1, "TwoControllers"))
}

func TestStatusIsWrittenAfterEveryReferencedSecretHasChanged(t *testing.T) {
	t.Parallel()
	const name = "many-secrets"
	g := NewWithT(t)
	g.Expect(env.EnsureNamespace(t.Context(), name)).To(Succeed())
	var secrets []*corev1.Secret
	var files []bootstrapv1.File
	for i := range 200 {
		object := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: fmt.Sprint(strings.Repeat("long-", 30), i)},
			Data:       map[string][]byte{"value": []byte("old")},
		}
		g.Expect(env.Client.Create(t.Context(), object)).To(Succeed())
		secrets, files = append(secrets, object), append(files, fileFrom(fmt.Sprint("/", i), object.Name))
	}
	s := newCluster(t, lab.ClusterSpec{Name: name, Mutate: func(k *kcp) { k.Spec.KubeadmConfigSpec.Files = files }})
	s.Eventually(s.machines).Should(ConsistOf(HaveField("Spec.Bootstrap.DataSecretName", Not(BeNil()))))

	s.pause()
	for _, object := range secrets {
		s.change(object, func() { object.Data["value"] = []byte("new") })
	}
	s.must(s.cluster.SetPaused(s.ctx, false))
	s.Eventually(s.condition(secretsCurrent), aFewPasses).Should(saying("False/ContentChanged", "kubectl keelson restart"))
}

func TestOnlyKeysInUseAreKeptAndOnlyWhileInUse(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "kept-keys"})
	s.settle()
	s.annotate(v1alpha1.HoldAnnotation, "review")
	var files []bootstrapv1.File
	for i := range 3 {
		object := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.cluster.Namespace, Name: fmt.Sprint("large-", i)},
			Data:       map[string][]byte{"value": []byte("small"), "unused": bytes.Repeat([]byte("x"), 1_000_000)},
		}
		s.must(env.Client.Create(s.ctx, object))
		files = append(files, fileFrom("/"+object.Name, object.Name))
	}
	keptKeys := func() (keys []string) {
		var list corev1.SecretList
		copies := client.MatchingFields{"type": string(keptsecret.Type)}
		s.must(env.Client.List(s.ctx, &list, client.InNamespace(s.cluster.Namespace), copies))
		for _, kept := range list.Items {
			for key := range kept.Data {
				keys = append(keys, key)
			}
		}
		return keys
	}
	before := s.kcp().Spec.KubeadmConfigSpec.Files
	s.patch(func(k *kcp) { k.Spec.KubeadmConfigSpec.Files = files })
	s.awaitHeld(v1alpha1.ManualHoldReason)
	t.Run("a held edit", func(t *testing.T) {
		NewWithT(t).Eventually(keptKeys, aFewPasses).Should(ConsistOf("value", "value", "value"))
	})
	s.patch(func(k *kcp) { k.Spec.KubeadmConfigSpec.Files = before })
	t.Run("its revert", func(t *testing.T) { NewWithT(t).Eventually(keptKeys, aFewPasses).Should(BeEmpty()) })
}
