package snapshot

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/store"
)

// elsewhere returns another management cluster with the same bucket, policy and age key, where Git has just applied the Cluster.
func (w *watched) elsewhere() *watched {
	other := newWatched(w.t)
	other.Policy.Spec = *w.Policy.Spec.DeepCopy()
	other.must(other.Update(w.t.Context(), other.Policy))
	other.setSecret("store", w.secretData("store")["store"])
	other.applyAnew(authoritySecrets...)
	other.ClusterID = w.ClusterID
	return other
}

// restoreElsewhere returns the management cluster of a copy that runs, at a revision far beyond the original's.
func (w *watched) restoreElsewhere(snapshot string) *watched {
	other := w.elsewhere()
	other.must(store.BringBack(w.t.Context(), other, other.Cluster, snapshot))
	other.EtcdRevision = w.EtcdRevision + 1e9
	other.initialize()
	other.survey()
	return other
}

// newOriginal has the snapshots older and shared, and keeps two.
func newOriginal(t *testing.T) *watched {
	w := newWatched(t)
	w.Policy.Spec.Snapshots.Keep.Last = 2
	w.must(w.Update(t.Context(), w.Policy))
	w.survey()
	w.Store("older", ago(9*day))
	w.Store("shared", ago(8*day))
	return w
}

func TestACopyAndItsOriginalKeepTheirOwnSnapshots(t *testing.T) {
	g, original := NewWithT(t), newOriginal(t)
	drill := original.restoreElsewhere("shared")
	for i, name := range []string{"drill-3", "drill-2", "drill-1"} {
		drill.Store(name, ago(day<<i))
	}
	g.Expect(keepHouse(t, drill.world)).To(ConsistOf("older", "shared", "drill-2", "drill-3"))
	g.Expect(keepHouse(t, original.world)).To(ConsistOf("older", "shared"))
	g.Expect(original.survey().Newest).To(Equal("shared"))

	// Were this listed beside the copy, it would stand in for the copy's next scheduled snapshot.
	original.Store("since", ago(0))
	g.Expect(keepHouse(t, drill.world)).To(ConsistOf("older", "shared", "drill-2", "drill-3"))
	g.Expect(drill.survey().Newest).To(Equal("drill-3"))

	drill.beginDeletion()
	drill.survey()
	g.Expect(original.elsewhere().survey().Predecessor.Snapshot).To(Equal("since"))
}

func TestARestoredClusterCanGoBackToTheSnapshotsOfItsOrigin(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	original := newOriginal(t)
	restored := original.restoreElsewhere("shared")
	original.Store("since", ago(day))
	g.Expect(restored.survey().Survey).To(And(HaveField("Newest", "shared"), HaveField("Refusal", "")))

	restored.Store("own", ago(0))
	catalogue := restored.Catalogue()
	g.Expect(store.BringBack(ctx, restored, restored.Cluster, "older")).To(Succeed())
	details, err := catalogue.Details(ctx, "older")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(catalogue.Verify(ctx, details.Manifest)).To(Succeed())
	ticket, err := store.Staging{Catalogue: catalogue}.Ticket(ctx, "older", "survivor")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(ticket.Stored.URL).NotTo(ContainSubstring(catalogue.ID()))
	g.Expect(ticket.Save.URL).To(ContainSubstring(catalogue.ID()))

	restored.deleteSecrets(authoritySecrets...)
	g.Expect(store.BringBack(ctx, restored, restored.Cluster, "older")).To(Succeed())
	g.Expect(restored.Catalogue().ID()).To(Equal(catalogue.ID()))
}

func TestLatestIsRefusedWhereItCouldMeanTwoClusters(t *testing.T) {
	g, original := NewWithT(t), newOriginal(t)
	drill := original.restoreElsewhere("shared")
	original.Store("real", ago(2*day))
	drill.Store("drilled", ago(day))

	rescue := original.elsewhere()
	g.Expect(rescue.survey().Predecessor.Snapshot).To(Equal("real"), "the original went on, so the other is only a copy")
	refusal := store.BringBack(t.Context(), rescue, rescue.Cluster, "")
	g.Expect(refusal).To(MatchError(MatchRegexp("real, of cluster .*drilled, of cluster .*restored from")))
	g.Expect(rescue.secretData(append(authoritySecrets, pinSecret)...)).To(BeEmpty())

	for _, name := range []string{"drilled", "real"} {
		g.Expect(store.BringBack(t.Context(), rescue, rescue.Cluster, name)).To(Succeed())
		g.Expect(rescue.survey().Newest).To(Equal(name), "a rehearsal decides nothing for good")
		g.Expect(store.BringBack(t.Context(), rescue, rescue.Cluster, "")).To(MatchError(ContainSubstring("several clusters")))
	}

	drill.beginDeletion()
	drill.survey()
	original.Store("after-the-drill", ago(0))
	g.Expect(store.BringBack(t.Context(), rescue, rescue.Cluster, "")).To(Succeed())
	g.Expect(rescue.survey().Newest).To(Equal("after-the-drill"))
}

func TestACopyAndItsOriginalEachFindTheirOwnDirectoryWithoutAPin(t *testing.T) {
	g, original := NewWithT(t), newOriginal(t)
	drill := original.restoreElsewhere("shared")
	drill.Store("drilled", ago(day))
	for _, w := range []*watched{original, drill} {
		id := w.survey().ID
		w.applyAnew()
		w.initialize()
		g.Expect(w.survey().ID).To(Equal(id))
	}
	g.Expect(keepHouse(t, drill.world)).To(ConsistOf("older", "shared", "drilled"))
}

func TestACopyThatIsRestoredAgainFindsItsDirectoryAndItsOriginWithoutAPin(t *testing.T) {
	g, original := NewWithT(t), newOriginal(t)
	drill := original.restoreElsewhere("shared")
	drill.Store("drilled", ago(2*day))
	original.Store("since", ago(day))
	drill.EtcdRevision += 1e9
	drill.deleteSecrets(pinSecret)
	g.Expect(keepHouse(t, drill.world)).To(ConsistOf("older", "shared", "drilled"))
}

func TestARestoredClusterWhoseDirectoryIsGivenUpGetsAnother(t *testing.T) {
	original := newOriginal(t)
	drill := original.restoreElsewhere("shared")
	drill.Store("drilled", ago(day))
	givenUp := drill.survey().ID
	drill.startEmpty(givenUp)
	drill.survey()
	NewWithT(t).Expect(drill.Catalogue()).To(And(HaveField("Pinned()", true), HaveField("ID()", Not(BeElementOf(givenUp, original.survey().ID)))))
}

func TestAnOriginNamesNoDirectoryButTheClustersOwn(t *testing.T) {
	w := newWorld(t)
	w.setSecret(pinSecret, map[string][]byte{"id": []byte("0123456789abcdef"), "origin": []byte("../../other/prod/0123456789abcdef")})
	NewWithT(t).Expect(store.Open(t.Context(), w, w.Cluster)).Error().To(MatchError(ContainSubstring("16 lower-case hexadecimal")))
}

func TestACopyNeverWritesToItsOriginalsDirectory(t *testing.T) {
	for name, brought := range map[string][]string{"from Git": nil, "from a backup tool": append(authoritySecrets, pinSecret)} {
		t.Run(name, func(t *testing.T) {
			original := newOriginal(t)
			drill := original.elsewhere()
			for name, data := range original.secretData(brought...) {
				drill.setSecret(name, data)
			}
			drill.must(store.BringBack(t.Context(), drill, drill.Cluster, ""))
			// Its first restore may fail before it has answered, and the next save a survivor.
			drill.Store("survivor", ago(0))
			NewWithT(t).Expect(original.Catalogue().Names(t.Context())).To(ConsistOf("older", "shared"))
		})
	}
}
