package snapshot

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"filippo.io/age"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/scheme"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/store"
)

// world is a bucket in memory, and a management cluster with one Cluster whose snapshots go there.
type world struct {
	client.Client
	Cluster *clusterv1.Cluster
	Policy  *v1alpha1.EtcdPolicy
	// ClusterID is the UID of the workload cluster's kube-system. That cluster does not answer while it is empty.
	ClusterID types.UID
	// EtcdRevision is the one that the workload cluster has reached.
	EtcdRevision int64
	// Objects is what the bucket holds. A test may use it between requests.
	Objects map[string][]byte
	// Written is when each object was stored, by the store's clock.
	Written map[string]time.Time
	// Refuses, if set, sees each request to the bucket first. It is asked about one at a time.
	Refuses func(*http.Request) bool

	t  *testing.T
	mu sync.Mutex
}

// newWorld returns a world whose bucket is empty, and whose policy has no schedule and keeps everything.
func newWorld(t *testing.T) *world {
	w := &world{t: t, Objects: map[string][]byte{}, Written: map[string]time.Time{}, Cluster: &clusterv1.Cluster{ObjectMeta: named("prod")}}
	w.ClusterID = "first"
	server := httptest.NewTLSServer(http.HandlerFunc(w.serve))
	t.Cleanup(server.Close)
	w.Cluster.Spec.ControlPlaneRef = clusterv1.ContractVersionedObjectReference{Kind: "KubeadmControlPlane", Name: "prod"}
	w.Cluster.Status.Initialization.ControlPlaneInitialized = new(true)
	secret := v1alpha1.SecretReference{Namespace: "ns", Name: "store"}
	w.Policy = &v1alpha1.EtcdPolicy{ObjectMeta: metav1.ObjectMeta{Name: "all"}}
	w.Policy.Spec.Snapshots = &v1alpha1.Snapshots{EncryptionKey: secret, Store: v1alpha1.Store{
		Endpoint: server.URL, Bucket: "bucket", Region: "here", Credentials: &secret,
		CABundle: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
	}}
	identity, err := age.GenerateX25519Identity()
	w.must(err)
	w.Client = fake.NewClientBuilder().WithScheme(scheme.New()).WithStatusSubresource(&v1alpha1.EtcdRestore{}, &v1alpha1.EtcdSnapshot{}, w.Policy).WithObjects(
		w.Cluster, w.Policy, &controlplanev1.KubeadmControlPlane{ObjectMeta: named("prod")},
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ns"}},
		&corev1.Secret{ObjectMeta: named("store"), Data: map[string][]byte{
			"identity": []byte(identity.String()), "AWS_ACCESS_KEY_ID": []byte("id"), "AWS_SECRET_ACCESS_KEY": []byte("key"),
		}},
	).Build()
	for _, purpose := range []string{"ca", "etcd", "proxy", "sa"} {
		w.NewKey(purpose)
	}
	return w
}

// workloadOf connects to a world's workload cluster.
type workloadOf struct {
	observe.Clusters
	*world
}

func (w workloadOf) GetUncachedClient(context.Context, client.ObjectKey) (client.Client, error) {
	if w.ClusterID == "" {
		return nil, errors.New("not connected")
	}
	system := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: w.ClusterID}}
	list := func(_ context.Context, _ client.WithWatch, list client.ObjectList, _ ...client.ListOption) error {
		list.SetResourceVersion(fmt.Sprint(w.EtcdRevision))
		return nil
	}
	return interceptor.NewClient(fake.NewFakeClient(system), interceptor.Funcs{List: list}), nil
}

// named returns the metadata of an object in the Cluster's namespace.
func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "ns", Name: name} }

func (w *world) must(err error) {
	w.t.Helper()
	NewWithT(w.t).Expect(err).NotTo(HaveOccurred())
}

// NewKey gives the Cluster another private key for one purpose.
func (w *world) NewKey(purpose string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.must(err)
	der, err := x509.MarshalECPrivateKey(key)
	w.must(err)
	secret := &corev1.Secret{ObjectMeta: named("prod-" + purpose)}
	secret.Data = map[string][]byte{"tls.key": pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})}
	w.must(client.IgnoreNotFound(w.Delete(w.t.Context(), secret)))
	w.must(w.Create(w.t.Context(), secret))
}

// Catalogue opens the Cluster's catalogue.
func (w *world) Catalogue() *store.Catalogue {
	catalogue, err := store.Open(w.t.Context(), w, w.Cluster)
	w.must(err)
	return catalogue
}

// Store puts a snapshot in the bucket. Its database is its name many times over.
func (w *world) Store(name string, taken time.Time) store.Manifest {
	database := bytes.Repeat([]byte(name), 4096)
	hash := sha256.Sum256(database)
	details := store.Details{Manifest: store.Manifest{Name: name, TakenAt: taken, ClusterID: string(w.ClusterID), EtcdRevision: w.EtcdRevision}}
	w.must(w.Catalogue().Put(w.t.Context(), &details, bytes.NewReader(append(database, hash[:]...))))
	return details.Manifest
}

// serve speaks as much of S3 as a Catalogue needs. An upload may have only one part.
func (w *world) serve(out http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	w.mu.Lock()
	defer w.mu.Unlock()
	key, query := strings.TrimPrefix(request.URL.Path, "/bucket/"), request.URL.Query()
	out.Header().Set("ETag", `"tag"`)
	out.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
	var answer string
	switch {
	case w.Refuses != nil && w.Refuses(request):
		out.WriteHeader(http.StatusForbidden)
		answer = "<Error><Code>AccessDenied</Code></Error>"
	case request.Method == http.MethodPost:
		answer = "<Result><Bucket>bucket</Bucket><UploadId>1</UploadId></Result>"
	case request.Method == http.MethodPut:
		w.Objects[key], w.Written[key] = body, time.Now()
	// Deleting what is not there succeeds on S3. This answers as Google's store does, which is the harder case.
	case request.Method == http.MethodDelete && w.Objects[key] != nil:
		delete(w.Objects, key)
		out.WriteHeader(http.StatusNoContent)
	case query.Has("list-type"):
		answer = w.list(query.Get("prefix"))
	case w.Objects[key] == nil:
		out.WriteHeader(http.StatusNotFound)
		answer = "<Error><Code>NoSuchKey</Code></Error>"
	default:
		answer = string(w.Objects[key])
	}
	_, _ = io.WriteString(out, answer)
}

// list ignores the delimiter, so that nothing relies on the store to leave out a subdirectory.
func (w *world) list(prefix string) string {
	var contents strings.Builder
	for _, name := range slices.Sorted(maps.Keys(w.Objects)) {
		if strings.HasPrefix(name, prefix) {
			written := w.Written[name].UTC().Format(time.RFC3339Nano)
			fmt.Fprintf(&contents, "<Contents><Key>%s</Key><LastModified>%s</LastModified></Contents>", name, written)
		}
	}
	return "<Result>" + contents.String() + "</Result>"
}
