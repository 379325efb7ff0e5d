package adversary

import (
	"testing"

	"github.com/onsi/gomega"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/record/approval"
)

// The world knows nothing of versions, so each pass fails if it admits or builds any content but the first.
func TestOnlyTheVersionOfARevisionIsExpedited(t *testing.T) {
	const patched = "v1.34.4"
	for name, editsAgain := range map[string]bool{"the spec stays": false, "the spec changes during the rollout": true} {
		t.Run(name, func(t *testing.T) {
			g, ctx := gomega.NewWithT(t), t.Context()
			starts, err := beginnings(ctx)
			g.Expect(err).NotTo(gomega.HaveOccurred())
			w := starts[1].world
			w.KCP.Spec.Version = patched
			toggle(&w.KCP.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS.ImageRepository)
			state, err := w.observe(ctx)
			g.Expect(err).NotTo(gomega.HaveOccurred())
			given := approval.Approval{Revision: state.Spec.Name, Digest: state.Spec.Digest(), Expedited: true, VersionOnly: true, At: now}
			w.KCP.Annotations[given.Key()] = given.Value()
			w.KCP.Annotations[v1alpha1.ApprovalsAnnotation] = approval.Log{given}.Encode()

			// The world would take a Machine with the same file for a needless one.
			w.Machines[0].Built.File = "at the old version"
			for last := ""; last != w.key(); {
				last, w = w.key(), w.clone()
				_, err := w.pass(ctx, func(*plan.Observation) {})
				g.Expect(err).NotTo(gomega.HaveOccurred())
				if editsAgain && len(w.Machines) == 2 {
					w.KCP.Spec.KubeadmConfigSpec.Files[0].Content = "later"
				}
			}
			g.Expect(w.Machines).To(gomega.HaveLen(1))
			g.Expect(w.Machines[0].Object.Spec.Version).To(gomega.Equal(patched))
			g.Expect(w.Machines[0].Built).To(gomega.Equal(w.Admitted[0]))
			stored := record.Read(w.KCP)
			g.Expect(stored.Expedited.Spent).To(gomega.BeTrue())
			g.Expect(stored.Pending).NotTo(gomega.BeEmpty())
			g.Expect(stored.Pending == given.Revision).To(gomega.Equal(!editsAgain), "the rest waits under the name that it had")
		})
	}
}
