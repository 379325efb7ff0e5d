package snapshot

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/etcdjob"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/store"
)

// watched is a world with the two controllers that look at its bucket.
type watched struct {
	*world
	runner etcdjob.Runner
	prober *prober
	// rekeyed counts how often the prober has woken the surveys.
	rekeyed int
}

func newWatched(t *testing.T) *watched {
	w := &watched{world: newWorld(t)}
	w.runner = runnerOf(w.world)
	w.runner.Surveys = &observe.Surveys{}
	w.prober = &prober{Runner: w.runner, changed: func(context.Context, client.Object) { w.rekeyed++ }}
	return w
}

func (w *watched) survey() observe.Survey {
	request := ctrl.Request{NamespacedName: client.ObjectKeyFromObject(w.Cluster)}
	_, err := surveyor{w.runner, func(context.Context, client.Object) {}}.Reconcile(w.t.Context(), request)
	w.must(err)
	return w.runner.Surveys.Of(w.Cluster, w.Policy.Spec.Snapshots.Store)
}

// probe returns the policy's condition as STATUS/REASON: MESSAGE.
func (w *watched) probe() string {
	key := client.ObjectKeyFromObject(w.Policy)
	_, err := w.prober.Reconcile(w.t.Context(), ctrl.Request{NamespacedName: key})
	w.must(err)
	w.must(w.Get(w.t.Context(), key, w.Policy))
	ready := w.Policy.Status.Conditions[0]
	return string(ready.Status) + "/" + ready.Reason + ": " + ready.Message
}

// refuseAll points the policy at a store that denies everything, and returns the count of its requests.
func (w *watched) refuseAll() *atomic.Int32 {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		out.WriteHeader(http.StatusForbidden)
	}))
	w.t.Cleanup(server.Close)
	w.Policy.Spec.Snapshots.Store.Endpoint = server.URL
	w.Policy.Generation++
	w.must(w.Update(w.t.Context(), w.Policy))
	return &requests
}

func (w *watched) beginDeletion() {
	w.changeCluster(func(c *clusterv1.Cluster) { c.Finalizers = []string{clusterv1.ClusterFinalizer} })
	w.must(w.Delete(w.t.Context(), w.Cluster))
	w.must(w.Get(w.t.Context(), client.ObjectKeyFromObject(w.Cluster), w.Cluster))
}

func (w *watched) startEmpty(id string) {
	w.changeCluster(func(c *clusterv1.Cluster) { c.Annotations = map[string]string{v1alpha1.StartEmptyAnnotation: id} })
}

func TestAnEarlierClusterKeepsItsPlaceUntilItsOwnerGivesItUp(t *testing.T) {
	g, w := NewWithT(t), newWatched(t)
	w.Store("first", time.Now().Add(-time.Hour))
	first := w.survey().ID
	w.applyAnew()
	g.Expect(w.runner.Surveys.Of(w.Cluster, w.Policy.Spec.Snapshots.Store).Done).To(BeFalse(), "that survey was of another Cluster")
	g.Expect(w.survey().Predecessor).To(Equal(plan.Predecessor{ID: first, Snapshot: "first"}))

	w.startEmpty(first)
	g.Expect(w.survey().Survey).To(Equal(plan.Survey{Done: true}))
	w.initialize()
	second := w.survey().ID
	w.Store("second", time.Now())
	g.Expect(w.Catalogue().Names(t.Context())).To(ConsistOf("second"), "though it has the first one's keys")

	// The annotation is still in Git when the management cluster is lost.
	w.applyAnew(authoritySecrets...)
	w.startEmpty(first)
	g.Expect(w.survey().Predecessor).To(Equal(plan.Predecessor{ID: second, Snapshot: "second"}))

	// Deleting the Cluster that waits gives up nothing.
	w.beginDeletion()
	g.Expect(w.survey().Closed).To(BeTrue())
	w.applyAnew()
	g.Expect(w.survey().Predecessor.ID).To(Equal(second))
}

func TestAClusterThatStartedEmptyBeforeItsPolicyCameExpiresNothingOfTheEarlierOne(t *testing.T) {
	g, w, ctx := NewWithT(t), newWatched(t), t.Context()
	w.Policy.Spec.Snapshots.Keep.Last = 1
	w.must(w.Update(ctx, w.Policy))
	w.Store("older", time.Now().Add(-2000*time.Hour))
	w.Store("real", time.Now().Add(-1000*time.Hour))
	earlier := w.survey().ID

	// Git brings the Cluster and its authorities, and the policy only after kubeadm init.
	w.applyAnew()
	w.ClusterID = ""
	w.initialize()
	g.Expect(w.survey().ID).To(BeEmpty(), "it has yet to say who it is")
	g.Expect(keepHouse(t, w.world)).To(ConsistOf("older", "real"))

	w.ClusterID = "empty"
	g.Expect(w.survey().ID).NotTo(BeElementOf("", earlier))
	w.Store("empty", time.Now())
	g.Expect(keepHouse(t, w.world)).To(ConsistOf("empty"))
	g.Expect(w.Catalogue().Of(earlier).Names(ctx)).To(ConsistOf("older", "real"))

	w.deleteSecrets(pinSecret)
	g.Expect(w.survey().Newest).To(Equal("empty"), "its own snapshots are found again")

	// Its owner deletes the empty cluster, and applies it again.
	w.beginDeletion()
	w.survey()
	w.applyAnew()
	g.Expect(w.survey().Survey).To(Equal(plan.Survey{Done: true, Newest: "real", Predecessor: plan.Predecessor{ID: earlier, Snapshot: "real"}}))
}

func TestAClusterThatNeverSaidWhoItIsMarksNoOtherAsDeleted(t *testing.T) {
	g, w := NewWithT(t), newWatched(t)
	w.Store("real", time.Now())
	w.applyAnew()
	w.ClusterID = ""
	w.initialize()
	w.beginDeletion()
	g.Expect(w.survey().Closed).To(BeTrue())
	w.applyAnew()
	g.Expect(w.survey().Predecessor.Snapshot).To(Equal("real"))
}

func TestADeletedClusterHoldsUpNoOtherAndCanBeRestored(t *testing.T) {
	g, w, ctx := NewWithT(t), newWatched(t), t.Context()
	w.Store("last", time.Now())
	id := w.survey().ID
	machine := &clusterv1.Machine{ObjectMeta: named("a")}
	machine.Labels = map[string]string{clusterv1.ClusterNameLabel: "prod", clusterv1.MachineControlPlaneLabel: ""}
	w.must(w.Create(ctx, machine))
	w.beginDeletion()
	g.Expect(w.survey().Closed).To(BeFalse(), "a Machine could still give a snapshot")
	w.must(w.Delete(ctx, machine))
	w.deleteSecrets(append(authoritySecrets, pinSecret)...)
	g.Expect(w.survey().Closed).To(BeTrue())

	w.applyAnew()
	g.Expect(w.survey().Survey).To(Equal(plan.Survey{Done: true, Newest: "last"}))
	g.Expect(store.BringBack(ctx, w, w.Cluster, "last")).To(Succeed())
	g.Expect(w.survey().Predecessor.ID).To(Equal(id), "a restore has begun, so no empty cluster may take its keys")

	w.initialize()
	w.survey()
	w.applyAnew(authoritySecrets...)
	g.Expect(w.survey().Predecessor.ID).To(Equal(id), "it has run again since its deletion")
}

func TestAClusterThatIsDeletedRestoredAndDeletedAgainHoldsUpNoOther(t *testing.T) {
	g, w := NewWithT(t), newWatched(t)
	for i, last := range []string{"first", "second"} {
		w.survey()
		w.Store(last, ago(day>>i))
		w.beginDeletion()
		w.survey()
		w.applyAnew(authoritySecrets...)
		g.Expect(w.survey().Survey).To(Equal(plan.Survey{Done: true, Newest: last}))
		g.Expect(store.BringBack(t.Context(), w, w.Cluster, "")).To(Succeed())
		w.initialize()
	}
}

func TestTheMarkOfADeletionLapsesWithTheNextSnapshot(t *testing.T) {
	g, w := NewWithT(t), newWatched(t)
	w.Store("first", time.Now().Add(-time.Hour))
	w.survey()
	w.must(w.Catalogue().MarkDeleted(t.Context(), true))
	w.Store("second", time.Now())
	w.applyAnew(authoritySecrets...)
	g.Expect(w.survey().Predecessor.Snapshot).To(Equal("second"))
}

func TestAMoveIsNoDeletion(t *testing.T) {
	g, w := NewWithT(t), newWatched(t)
	w.Store("first", time.Now())
	w.survey()
	w.changeCluster(func(c *clusterv1.Cluster) { c.Spec.Paused = new(true) })
	w.beginDeletion()
	w.survey()
	g.Expect(w.Catalogue().Life(t.Context())).To(HaveField("Deleted", false))
}

func TestAStoreThatFailsHasNotAnswered(t *testing.T) {
	g, w := NewWithT(t), newWatched(t)
	w.applyAnew(authoritySecrets...)
	g.Expect(w.survey().Survey).To(Equal(plan.Survey{Done: true}))
	w.refuseAll()
	g.Expect(w.runner.Surveys.Of(w.Cluster, w.Policy.Spec.Snapshots.Store).Done).To(BeFalse(), "that survey was of another store")
	g.Expect(w.survey().Problem).To(ContainSubstring("listing bucket"))
}

func TestAClusterWhoseKeyIsKeptElsewhereMayStart(t *testing.T) {
	g, w := NewWithT(t), newWatched(t)
	w.applyAnew()
	w.setSecret("prod-ca", map[string][]byte{"tls.crt": []byte("certificate")})
	g.Expect(w.survey().Survey).To(Equal(plan.Survey{Done: true}))
}

func TestAPolicySaysWhatIsWrongWithItsStoreAndRestsOtherwise(t *testing.T) {
	g, w := NewWithT(t), newWatched(t)
	g.Expect(w.probe()).To(HavePrefix("True/Ready"))
	version := w.Policy.ResourceVersion
	clear(w.Objects)
	g.Expect(w.probe()).To(HavePrefix("True/Ready"))
	g.Expect(w.Objects).To(BeEmpty())
	g.Expect(w.Policy.ResourceVersion).To(Equal(version))

	w.deleteSecrets("store")
	g.Expect(w.probe()).To(HavePrefix("False/StoreUnusable: the encryptionKey"))

	w = newWatched(t)
	requests := w.refuseAll()
	g.Expect(w.probe()).To(HavePrefix("False/StoreUnusable: listing bucket"))
	asked := requests.Load()
	w.probe()
	g.Expect(requests.Load()).To(Equal(asked))
}

func TestAKeyThatDoesNotOpenTheSnapshotsIsReported(t *testing.T) {
	g, w := NewWithT(t), newWatched(t)
	w.Store("first", time.Now().Add(-time.Hour))
	g.Expect(w.survey().Survey).To(Equal(plan.Survey{Done: true, Newest: "first"}))
	g.Expect(w.probe()).To(HavePrefix("True"))

	other, err := age.GenerateX25519Identity()
	w.must(err)
	data := w.secretData("store")["store"]
	right := string(data["identity"])
	data["identity"] = []byte(other.String())
	w.setSecret("store", data)
	w.probe()
	g.Expect(w.rekeyed).To(Equal(1))
	g.Expect(w.survey().Survey).To(And(
		HaveField("RefusalReason", v1alpha1.SnapshotUnusableReason), HaveField("Refusal", ContainSubstring("cannot be decrypted"))))
	g.Expect(w.probe()).To(HavePrefix("False/WrongKey: Snapshot first of Cluster ns/prod"))

	w.Store("second", time.Now())
	g.Expect(w.survey().Refusal).To(BeEmpty())
	g.Expect(w.probe()).To(HavePrefix("False/WrongKey"), "the first is still shut")

	data["identity"] = []byte(other.String() + "\n" + right)
	w.setSecret("store", data)
	w.survey()
	w.probe()
	g.Expect(w.Policy.Status.Conditions).To(ConsistOf(HaveField("Status", metav1.ConditionTrue)))
}

func TestAClusterThatStartedEmptyUnderAWrongPrefixExpiresNothingOnceThatIsCorrected(t *testing.T) {
	g, w := NewWithT(t), newWatched(t)
	setPrefix := func(prefix string) {
		w.Policy.Spec.Snapshots.Store.Prefix = prefix
		w.must(w.Update(t.Context(), w.Policy))
	}
	w.Policy.Spec.Snapshots.Keep.Last = 1
	w.Store("real", ago(100*day))

	setPrefix("wrong")
	w.applyAnew()
	w.ClusterID = "empty"
	w.initialize()
	w.survey()
	setPrefix("")
	w.Store("first-empty", ago(day))
	w.Store("second-empty", ago(0))
	g.Expect(keepHouse(t, w.world)).To(ConsistOf("real", "second-empty"))
}

func TestAnEmptyClusterThatHasRehearsedExpiresNothingOfTheEarlierOne(t *testing.T) {
	g, w := NewWithT(t), newWatched(t)
	w.Policy.Spec.Snapshots.Keep.Last = 1
	w.must(w.Update(t.Context(), w.Policy))
	w.Store("real", ago(100*day))
	w.applyAnew()
	w.must(store.BringBack(t.Context(), w, w.Cluster, "real"))

	w.ClusterID = "empty"
	w.initialize()
	w.survey()
	w.Store("first-empty", ago(day))
	w.Store("second-empty", ago(0))
	g.Expect(keepHouse(t, w.world)).To(ConsistOf("real", "second-empty"))
}

func TestAClusterWithNoPinFindsItsSnapshots(t *testing.T) {
	for name, meanwhile := range map[string]func(*watched){
		"behind a newer one of an empty cluster": func(w *watched) {
			own := w.ClusterID
			w.ClusterID = "empty"
			w.Store("before-restore", ago(0))
			w.ClusterID = own
		},
		"though a copy of it was deleted": func(w *watched) { w.must(w.Catalogue().MarkDeleted(w.t.Context(), true)) },
		"though a key is newer than all":  func(w *watched) { w.NewKey("ca") },
	} {
		t.Run(name, func(t *testing.T) {
			g, w := NewWithT(t), newWatched(t)
			id := w.survey().ID
			w.Store("own", ago(day))
			meanwhile(w)
			w.applyAnew()
			w.initialize()
			g.Expect(w.survey().ID).To(Equal(id))
		})
	}
}

func TestASurvivorsDataThatNamesNoClusterIsNoEmptyClusters(t *testing.T) {
	g, w := NewWithT(t), newWatched(t)
	earlier := w.survey().ID
	w.ClusterID = ""
	w.Store("survivor", ago(0))
	w.applyAnew()
	w.ClusterID = "empty"
	w.initialize()
	g.Expect(w.survey().ID).NotTo(BeElementOf("", earlier))
}

func TestTheFirstOfTwoPinsStands(t *testing.T) {
	g, w := NewWithT(t), newWatched(t)
	w.Store("real", ago(0))
	w.applyAnew()
	w.initialize()
	guessed := w.Catalogue()
	w.must(store.BringBack(t.Context(), w, w.Cluster, "real"))
	first := w.Catalogue().ID()
	g.Expect(guessed.Claim(t.Context(), w, store.Running{ClusterID: "empty"})).Error().To(MatchError(ContainSubstring("another identity")))
	g.Expect(w.Catalogue().ID()).To(Equal(first))
}
