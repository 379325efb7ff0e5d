package restore

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/etcdjob"
	"github.com/keelson/keelson/internal/capi/scheme"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/store"
)

func TestARestoreIsRefusedBeforeAnythingIsDownloaded(t *testing.T) {
	for name, c := range map[string]struct {
		origin, watchFilter string
		age                 time.Duration
		phase               v1alpha1.RestorePhase
		message             string
	}{
		"a copy":                   {origin: "earlier", phase: v1alpha1.RestoreRefused, message: "This is a copy"},
		"an unreadable kubeconfig": {origin: "own", phase: v1alpha1.RestoreRefused, message: "cannot be asked whether it still runs"},
		"an old one":               {origin: "own", age: 2 * time.Hour, phase: v1alpha1.RestoreRefused, message: "has expired"},
		"not for another shard":    {origin: "own", watchFilter: "other"},
	} {
		t.Run(name, func(t *testing.T) {
			g, ctx := NewWithT(t), t.Context()
			cluster := &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "prod"}}
			cluster.Spec.ControlPlaneRef = clusterv1.ContractVersionedObjectReference{Kind: "KubeadmControlPlane", Name: "prod"}
			kcp := &controlplanev1.KubeadmControlPlane{ObjectMeta: metav1.ObjectMeta{Name: "prod"}}
			kubeconfig := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "prod-kubeconfig"}, Data: map[string][]byte{"value": []byte("{")}}
			restore := &v1alpha1.EtcdRestore{
				ObjectMeta: metav1.ObjectMeta{Name: "restore", UID: "own", Annotations: map[string]string{v1alpha1.OriginAnnotation: c.origin}},
				Spec:       v1alpha1.EtcdRestoreSpec{ClusterName: "prod"},
			}
			restore.CreationTimestamp = metav1.NewTime(time.Now().Add(-c.age))
			w := fake.NewClientBuilder().WithScheme(scheme.New()).WithStatusSubresource(restore).WithObjects(cluster, kcp, kubeconfig, restore).Build()

			key := client.ObjectKeyFromObject(restore)
			runner := etcdjob.Runner{Observer: &observe.Observer{Cached: w, Live: w}, WatchFilter: c.watchFilter}
			g.Expect(checker{Runner: runner}.Reconcile(ctx, ctrl.Request{NamespacedName: key})).To(BeZero())
			g.Expect(w.Get(ctx, key, restore)).To(Succeed())
			g.Expect(restore.Status.Phase).To(Equal(c.phase))
			g.Expect(restore.Status.Message).To(ContainSubstring(c.message))
		})
	}
}

func TestAStoreThatFailsIsNotTakenForOneWithNoSnapshot(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		out.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		switch {
		case request.URL.Query().Has("list-type"):
			_, _ = fmt.Fprint(out, "<Result><Contents><Key>ns/prod/0123456789abcdef/good.json</Key></Contents></Result>")
		case strings.HasSuffix(request.URL.Path, "good.json"):
			_, _ = fmt.Fprint(out, `{"format": 2, "name": "good", "takenAt": "2001-09-09T01:46:40Z"}`)
		default:
			// The download breaks off.
			out.Header().Set("Content-Length", "1000")
		}
	}))
	defer server.Close()
	identity, _ := age.GenerateX25519Identity()
	secret, policy := v1alpha1.SecretReference{Namespace: "ns", Name: "prod-snapshot-identity"}, &v1alpha1.EtcdPolicy{ObjectMeta: metav1.ObjectMeta{Name: "all"}}
	policy.Spec.Snapshots = &v1alpha1.Snapshots{EncryptionKey: secret, Store: v1alpha1.Store{Endpoint: server.URL, Bucket: "etcd", Region: "here", Credentials: &secret}}
	w := fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(policy, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ns"}},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name}, Data: map[string][]byte{
			"id": []byte("0123456789abcdef"), "identity": []byte(identity.String()), "AWS_ACCESS_KEY_ID": []byte("id"), "AWS_SECRET_ACCESS_KEY": []byte("key"),
		}}).Build()
	catalogue, err := store.Open(ctx, w, &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "prod"}})
	g.Expect(err).NotTo(HaveOccurred())

	_, err = checkLatest(ctx, catalogue, &observe.State{Machines: []revision.Machine{{Machine: &clusterv1.Machine{}}}})
	g.Expect(err).To(MatchError(ContainSubstring("snapshot good: reading from bucket")))
}
