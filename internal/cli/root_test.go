package cli

import (
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/cli-runtime/pkg/genericiooptions"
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

func TestHelpFits80Columns(t *testing.T) {
	g := NewWithT(t)
	for _, command := range []string{"status", "plan", "approve", "hold", "resume", "restart", "history", "undo", "doctor"} {
		code, help := runOffline(t, "", command, "--help")
		g.Expect(code).To(Equal(exitOK))
		g.Expect(help).To(ContainSubstring("kubectl keelson " + command))
		for line := range strings.SplitSeq(help, "\n") {
			g.Expect(len(line)).To(BeNumerically("<=", 80), line)
		}
	}
}
