package snapshot

import (
	"context"
	"net/http"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

func TestStalledUploadsHoldUpNoOtherPolicyAndNoRestore(t *testing.T) {
	g, w := NewWithT(t), newWorld(t)
	taker := newTaker(runnerOf(w))
	turnOf := func(ctx context.Context, takenFor string) <-chan struct{} {
		object, came := newSnapshot(w.Cluster, "any"), make(chan struct{})
		object.Annotations = map[string]string{v1alpha1.TakenForAnnotation: takenFor}
		go func() {
			taker.awaitTurn(ctx, object)
			close(came)
		}()
		return came
	}
	for range uploadsAtOnce {
		taker.uploads.await(t.Context(), policy.Etcd{SnapshotsBy: "other"})
	}
	for range uploadsAtOnce {
		g.Eventually(turnOf(t.Context(), plan.ForSchedule), "10s").Should(BeClosed())
	}
	ctx, withdraw := context.WithCancel(t.Context())
	oneTooMany := turnOf(ctx, plan.ForSchedule)
	g.Eventually(turnOf(t.Context(), "restore outage"), "10s").Should(BeClosed())
	g.Consistently(oneTooMany).ShouldNot(BeClosed())
	withdraw()
	g.Eventually(oneTooMany, "10s").Should(BeClosed())
}

func TestAnImportIsLeftToTheHousekeeperForAMoment(t *testing.T) {
	g, s := NewWithT(t), newShelf(t, "", 0)
	for name, created := range map[string]metav1.Time{"new": metav1.Now(), "forgotten": metav1.NewTime(ago(2 * importGrace))} {
		s.addAged(name, day)
		object := newSnapshot(s.Cluster, name)
		object.CreationTimestamp, object.Annotations = created, map[string]string{v1alpha1.OriginAnnotation: fromBucket}
		g.Expect(s.Create(t.Context(), object)).To(Succeed())
		asked := false
		s.Refuses = func(*http.Request) bool {
			asked = true
			return false
		}
		request := ctrl.Request{NamespacedName: client.ObjectKeyFromObject(object)}
		g.Expect(newTaker(runnerOf(s.world)).Reconcile(t.Context(), request)).Error().NotTo(HaveOccurred())
		g.Expect(asked).To(Equal(name == "forgotten"))
	}
	g.Expect(s.status("forgotten").Phase).To(Equal(v1alpha1.SnapshotReady))
}

func TestAManifestTellsARequestFromTheSchedule(t *testing.T) {
	g, s := NewWithT(t), newShelf(t, "1h", 0)
	scheduled := &v1alpha1.EtcdSnapshot{}
	g.Expect(s.Get(t.Context(), client.ObjectKey{Namespace: "ns", Name: keepHouse(t, s.world)[0]}, scheduled)).To(Succeed())
	g.Expect(scheduled.Name).To(MatchRegexp(`^prod-\d{8}-\d{6}$`))
	g.Expect(takenFor(scheduled)).To(Equal("schedule"))
	g.Expect(takenFor(newSnapshot(s.Cluster, "mine"))).To(Equal("request"))
}
