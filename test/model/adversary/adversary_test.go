package adversary

import (
	"errors"
	"flag"
	"testing"

	"github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/plan"
)

var full = flag.Bool("full", false, "explore to the full bound")

func TestNoMachineIsBuiltFromContentThatWasNotAdmitted(t *testing.T) {
	limit := bounds{edits: 1, approvals: 2}
	if *full {
		limit.edits = 2
	}
	states, err := explore(t.Context(), limit, func(*plan.Observation) {})
	if err != nil {
		t.Fatalf("\n%v", err)
	}
	t.Logf("%d states with up to %d edits and %d approvals", states, limit.edits, limit.approvals)
}

// The full bound found this story, which the quick one is too short for.
func TestAnAdmittedSettingOutlastsTheNextEdit(t *testing.T) {
	g, ctx := gomega.NewWithT(t), t.Context()
	starts, err := beginnings(ctx)
	g.Expect(err).NotTo(gomega.HaveOccurred())
	w := starts[0].world
	toggle(&w.KCP.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS.ImageRepository)
	g.Expect(w.approve(ctx, true)).To(gomega.Succeed())
	g.Expect(w.pass(ctx, func(*plan.Observation) {})).To(gomega.HavePrefix("Machines are now built from"))
	approved := w.spec()

	setFile("next")(&w)
	state, err := w.observe(ctx)
	g.Expect(err).NotTo(gomega.HaveOccurred())
	g.Expect(contentOf(state.Effective, state.Admitted.Template)).To(gomega.Equal(approved))
}

func TestFaultyPlannersAreCaught(t *testing.T) {
	type fault struct {
		name    string
		limit   bounds
		distort distortion
		breaks  error
	}
	faults := []fault{
		{"an approval goes by the name alone", bounds{1, 1}, func(o *plan.Observation) { o.Spec.Digest = "" }, errAdmitsUnapproved},
		{"what replaces no Machine passes every gate", bounds{1, 0}, func(o *plan.Observation) { o.Changes = nil }, errAdmitsUnapproved},
		{"a cluster with no Machine is taken for a new one", bounds{1, 0}, func(o *plan.Observation) {
			o.Past.Reported, o.Past.ClusterInitialized, o.Record.Origin.Initialized = plan.InitPending, false, false
		}, errAdmitsUnapproved},
		{"a missing policy is taken for a deleted one", bounds{1, 0}, func(o *plan.Observation) {
			if len(o.Fleet.Policies) == 0 {
				o.Record.Policies = ""
			}
		}, errAdmitsUnapproved},
		{"an approval is not heeded", bounds{0, 1}, func(o *plan.Observation) { o.Expedited = plan.Approval{} }, errIgnoresApproval},
	}
	if *full {
		neverSpent := func(o *plan.Observation) { o.Record.Expedited = o.Expedited }
		faults = append(faults, fault{"no approval is ever spent", bounds{2, 2}, neverSpent, errAdmitsUnapproved})
	}
	for _, c := range faults {
		t.Run(c.name, func(t *testing.T) {
			if _, err := explore(t.Context(), c.limit, c.distort); !errors.Is(err, c.breaks) {
				t.Fatalf("want %q, got: %v", c.breaks, err)
			}
		})
	}
}
