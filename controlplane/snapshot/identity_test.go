package snapshot

import (
	"encoding/json"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/keelson/keelson/internal/store"
)

var authoritySecrets = []string{"prod-ca", "prod-etcd", "prod-proxy", "prod-sa"}

const pinSecret = "prod-snapshot-identity"

// secretData returns the content of the Secrets that exist, of those named.
func (w *world) secretData(names ...string) map[string]map[string][]byte {
	found := map[string]map[string][]byte{}
	for _, name := range names {
		secret := &corev1.Secret{ObjectMeta: named(name)}
		w.must(client.IgnoreNotFound(w.Get(w.t.Context(), client.ObjectKeyFromObject(secret), secret)))
		maps.DeleteFunc(secret.Data, func(_ string, value []byte) bool { return len(value) == 0 })
		if secret.Data != nil {
			found[name] = secret.Data
		}
	}
	return found
}

func (w *world) deleteSecrets(names ...string) {
	for _, name := range names {
		w.must(client.IgnoreNotFound(w.Delete(w.t.Context(), &corev1.Secret{ObjectMeta: named(name)})))
	}
}

func (w *world) setSecret(name string, data map[string][]byte) {
	secret := &corev1.Secret{ObjectMeta: named(name)}
	_, err := controllerutil.CreateOrUpdate(w.t.Context(), w, secret, func() error {
		secret.Data = data
		return nil
	})
	w.must(err)
}

// applyAnew replaces the Cluster with one that has never run, as Git would. It loses its identity, and the Secrets named.
func (w *world) applyAnew(lost ...string) {
	w.deleteSecrets(append([]string{pinSecret}, lost...)...)
	if !w.Cluster.DeletionTimestamp.IsZero() {
		w.changeCluster(func(c *clusterv1.Cluster) { c.Finalizers = nil })
	}
	w.must(client.IgnoreNotFound(w.Delete(w.t.Context(), w.Cluster)))
	w.Cluster = &clusterv1.Cluster{ObjectMeta: named("prod"), Spec: w.Cluster.Spec}
	w.Cluster.UID = uuid.NewUUID()
	w.must(w.Create(w.t.Context(), w.Cluster))
}

func (w *world) changeCluster(change func(*clusterv1.Cluster)) {
	w.must(w.Get(w.t.Context(), client.ObjectKeyFromObject(w.Cluster), w.Cluster))
	change(w.Cluster)
	w.must(w.Update(w.t.Context(), w.Cluster))
}

func (w *world) initialize() {
	w.changeCluster(func(c *clusterv1.Cluster) { c.Status.Initialization.ControlPlaneInitialized = new(true) })
}

// The bucket and the Secrets in the file were written by the code of the last release.
func TestASnapshotInFormat1ListsAndOpens(t *testing.T) {
	g, w, ctx := NewWithT(t), newWorld(t), t.Context()
	var released struct {
		Objects map[string][]byte
		Secrets map[string]map[string][]byte
	}
	text, err := os.ReadFile("testdata/format1.json")
	w.must(err)
	w.must(json.Unmarshal(text, &released))
	maps.Copy(w.Objects, released.Objects)
	w.deleteSecrets(pinSecret)
	for name, data := range released.Secrets {
		w.setSecret(name, data)
	}

	catalogue := w.Catalogue()
	g.Expect(catalogue.Newest(ctx)).To(Equal("released"))
	g.Expect(store.BringBack(ctx, w, w.Cluster, "released")).To(Succeed())
	details, err := catalogue.Details(ctx, "released")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(details).To(And(HaveField("Manifest.Format", 1), HaveField("Revision.Version", "v1.33.0")))
	g.Expect(catalogue.Verify(ctx, details.Manifest)).To(Succeed())
	g.Expect(w.Store("today", time.Now()).Format).To(Equal(2))
	g.Expect(keepHouse(t, w)).To(ConsistOf("released", "today"))

	w.applyAnew(authoritySecrets...)
	g.Expect(store.BringBack(ctx, w, w.Cluster, "released")).To(MatchError(ContainSubstring("format 1, which holds no certificate authority")))
	g.Expect(w.secretData(append(authoritySecrets, pinSecret)...)).To(BeEmpty())
}

func TestAClusterKeepsItsSnapshotsThroughARotationAndTheLossOfItsSecrets(t *testing.T) {
	g, w, ctx := NewWithT(t), newWorld(t), t.Context()
	w.must(w.Catalogue().Pin(ctx, w))
	w.Store("before", time.Now().Add(-time.Hour))
	old := w.secretData(authoritySecrets...)
	w.NewKey("ca")
	w.Store("after", time.Now())
	rotated := w.secretData(authoritySecrets...)
	g.Expect(w.Catalogue().Names(ctx)).To(ConsistOf("before", "after"))
	for _, content := range w.Objects {
		g.Expect(string(content)).NotTo(ContainSubstring("PRIVATE KEY"))
	}

	w.deleteSecrets(pinSecret)
	g.Expect(w.Catalogue().Names(ctx)).To(ConsistOf("before", "after"), "the keys find the identity again")

	w.deleteSecrets("prod-sa")
	g.Expect(store.BringBack(ctx, w, w.Cluster, "before")).To(MatchError(ContainSubstring("deleting Secret prod-ca and")))
	g.Expect(w.secretData("prod-sa", pinSecret)).To(BeEmpty(), "a refusal writes nothing")

	w.applyAnew(authoritySecrets...)
	g.Expect(store.BringBack(ctx, w, w.Cluster, "")).To(Succeed())
	g.Expect(w.secretData(authoritySecrets...)).To(Equal(rotated))

	w.deleteSecrets("prod-ca")
	g.Expect(store.BringBack(ctx, w, w.Cluster, "before")).To(Succeed())
	g.Expect(w.secretData(authoritySecrets...)).To(Equal(old))
}

func TestOnlyAClusterWithNoIdentityReachesAnEarlierOneOfItsName(t *testing.T) {
	g, w, ctx := NewWithT(t), newWorld(t), t.Context()
	w.Store("first", time.Now().Add(-time.Hour))
	first := w.Catalogue().ID()
	w.applyAnew()
	w.NewKey("ca")
	w.initialize()
	w.must(w.Catalogue().Pin(ctx, w))
	w.Store("second", time.Now())
	g.Expect(w.Catalogue().Names(ctx)).To(ConsistOf("second"))
	g.Expect(w.Catalogue().Details(ctx, "first")).Error().To(MatchError(store.ErrNoSnapshot))
	w.deleteSecrets(authoritySecrets...)
	g.Expect(store.BringBack(ctx, w, w.Cluster, "first")).To(MatchError(store.ErrNoSnapshot))

	w.applyAnew(authoritySecrets...)
	g.Expect(w.Catalogue().Newest(ctx)).To(Equal("second"))
	g.Expect(store.BringBack(ctx, w, w.Cluster, "first")).To(Succeed())
	g.Expect(w.Catalogue().Holding(ctx, "first")).To(HaveField("ID()", first))
	g.Expect(w.Catalogue().Newest(ctx)).To(Equal("first"))
}

func TestAClusterThatOnlyLooksAtSnapshotsExpiresNone(t *testing.T) {
	g, w := NewWithT(t), newWorld(t)
	w.Store("older", time.Now().Add(-1000*time.Hour))
	w.Store("newer", time.Now())
	w.Policy.Spec.Snapshots.Keep.Last = 1
	w.must(w.Update(t.Context(), w.Policy))
	w.applyAnew(authoritySecrets...)
	g.Expect(keepHouse(t, w)).To(ConsistOf("older", "newer"))
}

func TestAPinNamesNoDirectoryButTheClustersOwn(t *testing.T) {
	g, w := NewWithT(t), newWorld(t)
	own := w.Catalogue().ID()
	for _, id := range []string{"", "..", "../../other/prod/" + own, own + "/..", own + "\n" + own} {
		w.setSecret(pinSecret, map[string][]byte{"id": []byte(id)})
		g.Expect(store.Open(t.Context(), w, w.Cluster)).Error().To(MatchError(ContainSubstring("16 lower-case hexadecimal")), id)
	}
	w.deleteSecrets(pinSecret)
	stale := &corev1.Secret{ObjectMeta: named(pinSecret), Data: map[string][]byte{"id": []byte("0123456789abcdef")}}
	stale.OwnerReferences = []metav1.OwnerReference{{Kind: "Cluster", Name: "prod", UID: "earlier"}}
	w.must(w.Create(t.Context(), stale))
	g.Expect(w.Catalogue().ID()).To(Equal(own))
}

func TestASnapshotGivesItsKeysToNoClusterOfAnotherName(t *testing.T) {
	g, w, ctx := NewWithT(t), newWorld(t), t.Context()
	w.Store("first", time.Now())
	for name, content := range maps.Clone(w.Objects) {
		w.Objects[strings.Replace(name, "/prod/", "/other/", 1)] = content
	}
	other := &clusterv1.Cluster{ObjectMeta: named("other")}
	g.Expect(store.BringBack(ctx, w, other, "first")).To(MatchError(ContainSubstring("another name or namespace")))
	g.Expect(w.secretData("other-ca")).To(BeEmpty())
}

func TestAClusterWithNoPinCanUseASurvivorThoughItsNewestSnapshotIsDamaged(t *testing.T) {
	g, w := NewWithT(t), newWorld(t)
	w.Store("damaged", time.Now())
	w.Objects[strings.Replace(w.Catalogue().DatabaseObject("damaged"), ".db.", ".details.", 1)] = []byte("noise")
	g.Expect(store.BringBack(t.Context(), w, w.Cluster, "")).To(Succeed())
	g.Expect(store.BringBack(t.Context(), w, w.Cluster, "damaged")).NotTo(Succeed())
	w.deleteSecrets("prod-sa")
	g.Expect(store.BringBack(t.Context(), w, w.Cluster, "")).NotTo(Succeed())
}
