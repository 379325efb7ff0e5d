package snapshot

import (
	"bytes"
	"maps"
	"path"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/store"
)

func TestASnapshotIsListedUntilItIsDeleted(t *testing.T) {
	g, w, ctx := NewWithT(t), newWorld(t), t.Context()
	catalogue, stored := w.Catalogue(), w.Store("first", time.Unix(1e9, 0).UTC())
	g.Expect(catalogue.Names(ctx)).To(ConsistOf("first"))
	g.Expect(catalogue.Manifest(ctx, "first")).To(Equal(stored))
	g.Expect(catalogue.Details(ctx, "first")).To(HaveField("Manifest", stored))
	g.Expect(catalogue.Verify(ctx, stored)).To(Succeed())

	g.Expect(catalogue.Delete(ctx, "first")).To(Succeed())
	g.Expect(w.Objects).To(BeEmpty())
	g.Expect(catalogue.Manifest(ctx, "first")).Error().To(MatchError(store.ErrNoSnapshot))
}

func TestAStreamThatIsCutShortIsNeverListed(t *testing.T) {
	g, catalogue := NewWithT(t), newWorld(t).Catalogue()
	details := store.Details{Manifest: store.Manifest{Name: "cut"}}
	g.Expect(catalogue.Put(t.Context(), &details, bytes.NewReader(make([]byte, 4096)))).NotTo(Succeed())
	g.Expect(catalogue.Names(t.Context())).To(BeEmpty())
}

func TestOneSnapshotCannotPassForAnother(t *testing.T) {
	g, w, ctx := NewWithT(t), newWorld(t), t.Context()
	catalogue, first := w.Catalogue(), w.Store("first", time.Now())
	w.Store("second", time.Now())
	for name, content := range maps.Clone(w.Objects) {
		if strings.Contains(name, "/second.") {
			w.Objects[strings.Replace(name, "/second.", "/first.", 1)] = content
		}
	}
	g.Expect(catalogue.Verify(ctx, first)).To(MatchError(ContainSubstring("not the one that was stored")))
	_, err := catalogue.Details(ctx, "first")
	g.Expect(err).To(MatchError(ContainSubstring("under another name")))
}

func TestAClusterWithOtherKeysCannotUseASnapshot(t *testing.T) {
	g, w, ctx := NewWithT(t), newWorld(t), t.Context()
	w.Store("first", time.Now())
	w.NewKey("sa")
	catalogue := w.Catalogue()
	g.Expect(catalogue.Names(ctx)).To(BeEmpty())

	for name, content := range maps.Clone(w.Objects) {
		w.Objects[path.Join(path.Dir(catalogue.DatabaseObject("first")), path.Base(name))] = content
	}
	_, err := catalogue.Details(ctx, "first")
	g.Expect(err).To(MatchError(ContainSubstring("another service-account key")))
}
