package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/record"
)

// runOffline runs the plugin with a kubeconfig that does not exist, so that it can reach no cluster.
func runOffline(t *testing.T, stdin string, args ...string) (code int, output string) {
	t.Helper()
	var out strings.Builder
	args = append(args, "--kubeconfig="+filepath.Join(t.TempDir(), "missing"))
	code = Run(t.Context(), args, genericiooptions.IOStreams{In: strings.NewReader(stdin), Out: &out, ErrOut: &out})
	return code, out.String()
}

func TestBadUsageNamesTheWayOut(t *testing.T) {
	for args, want := range map[string]string{
		"stauts":                      "try status",
		"status a b":                  "name of one control plane",
		"status -o wide":              "use json or yaml",
		"status -o markdown":          "use json or yaml,",
		"plan -o wide":                "use json or yaml or markdown",
		"status --timeout=1m":         "--wait or --watch",
		"status":                      "check --kubeconfig",
		"doctor --for lunch":          "use swap, move, upgrade or health",
		"approve":                     "name of one control plane",
		"plan prod -f -":              "cannot be combined",
		"plan --server-side":          "give one with -f",
		"plan -f - --force-conflicts": "add --server-side",
		"plan -f -":                   "standard input:1: this document has no valid apiVersion",
		"plan -f \x1b[2J":             `cannot read \x1b[2J`,
	} {
		code, output := runOffline(t, "kind: A", strings.Fields(args)...)
		g := NewWithT(t)
		g.Expect(code).To(Equal(exitError), args)
		g.Expect(output).To(And(HavePrefix("error: "), ContainSubstring(want)), args)
	}
}

func TestHelpFits80ColumnsAndTheReferenceCoversIt(t *testing.T) {
	g := NewWithT(t)
	reference, err := os.ReadFile("../../docs/plugin.md")
	g.Expect(err).NotTo(HaveOccurred())
	forPlan, err := os.ReadFile("../../docs/plan.md")
	g.Expect(err).NotTo(HaveOccurred())
	reference = append(reference, forPlan...)
	for _, command := range []string{"status", "plan", "approve", "hold", "resume", "restart", "history", "undo", "doctor"} {
		code, help := runOffline(t, "", command, "--help")
		g.Expect(code).To(Equal(exitOK))
		g.Expect(help).To(ContainSubstring("kubectl keelson " + command))
		g.Expect(string(reference)).To(ContainSubstring("kubectl keelson " + command))
		for line := range strings.SplitSeq(help, "\n") {
			g.Expect(len(line)).To(BeNumerically("<=", 80), line)
		}
		for word := range strings.FieldsSeq(help) {
			if flag, _, _ := strings.Cut(strings.TrimRight(word, ".,"), "="); strings.HasPrefix(flag, "--") {
				g.Expect(strings.Contains(string(reference), flag)).To(BeTrue(), "docs/plugin.md lacks "+flag)
			}
		}
	}
}

func TestState(t *testing.T) {
	type kcp = controlplanev1.KubeadmControlPlane
	with := func(types ...string) func(*kcp) {
		return func(k *kcp) {
			for _, conditionType := range types {
				conditions.Set(k, metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: "Some"})
			}
		}
	}
	settled := func(edit func(*kcp)) *kcp {
		k, one := &kcp{}, new(int32(1))
		k.Status = controlplanev1.KubeadmControlPlaneStatus{Replicas: one, ReadyReplicas: one, UpToDateReplicas: one}
		k.Status.Initialization.ControlPlaneInitialized = new(true)
		with(clusterv1.AvailableCondition)(k)
		edit(k)
		return k
	}
	g := NewWithT(t)
	for want, edit := range map[record.State]func(*kcp){
		record.Current:     with(),
		record.Unseen:      func(k *kcp) { k.Generation++ },
		record.Creating:    func(k *kcp) { k.Status.Initialization.ControlPlaneInitialized = nil },
		record.Scaling:     func(k *kcp) { k.Spec.Replicas = new(int32(3)) },
		record.Degraded:    func(k *kcp) { k.Status.ReadyReplicas = nil },
		record.Deleting:    func(k *kcp) { k.DeletionTimestamp = new(metav1.Now()) },
		record.Repairing:   with(clusterv1.RemediatingCondition, v1alpha1.RolloutHeldCondition),
		record.Held:        with(v1alpha1.RolloutHeldCondition),
		record.Rolling:     with(clusterv1.RollingOutCondition, v1alpha1.RolloutHeldCondition),
		record.Stalled:     with(clusterv1.RollingOutCondition, v1alpha1.RolloutStalledCondition),
		record.Unreachable: with(v1alpha1.OutageCondition, v1alpha1.RolloutStalledCondition),
		record.NoQuorum: func(k *kcp) {
			conditions.Set(k, metav1.Condition{Type: v1alpha1.OutageCondition, Status: metav1.ConditionTrue, Reason: v1alpha1.QuorumLostReason})
		},
		record.Paused: with(clusterv1.PausedCondition, clusterv1.RollingOutCondition),
	} {
		g.Expect(summarize(settled(edit), report.Keelson).State).To(Equal(want))
	}
	leftOver := summarize(settled(with(v1alpha1.RolloutHeldCondition, v1alpha1.RolloutStalledCondition, v1alpha1.OutageCondition)), report.Upstream)
	g.Expect(leftOver).To(And(HaveField("State", record.Current), HaveField("Held", BeNil())))
}

func TestBlockedByReadsBothSpellingsOfTheFlag(t *testing.T) {
	var deployment appsv1.Deployment
	deployment.Spec.Template.Spec.Containers = []corev1.Container{
		{Args: []string{"--leader-elect", "--blocked-management-versions=1.35"}},
		{Command: []string{"/manager", "--blocked-management-versions", ">=1.38"}},
	}
	NewWithT(t).Expect(blockedBy([]appsv1.Deployment{deployment}).String()).To(Equal("1.35,>=1.38"))
}
