package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/onsi/gomega"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/clusterctl"
)

// TestMigration runs the commands of docs/migrating.md and docs/install.md, as they stand there.
func TestMigration(t *testing.T) {
	t.Parallel()
	seed := newSeed(t, "migration-seed")
	shell(t, seed, "clusterctl init --wait-providers --infrastructure "+clusterctl.Infrastructure)
	awaitWebhooks(t, seed)
	s := newClusterIn(t, seed, lab.ClusterSpec{Name: "migrant", Replicas: 3, Mutate: withVIP("kept")})
	s.settle()
	o := s.observe()
	swap := func(s story, direction string) {
		for _, step := range []string{"1. Check", "2. Pause", direction, "4. Resume"} {
			shell(s.t, seed, documented(s.t, "migrating.md", step))
		}
	}
	expectNoReplacement := func(s story, label string) {
		s.awaitController(label)
		s.settle()
		s.Expect(o.history().Events).To(gomega.BeEmpty())
	}
	withRevision := gomega.HaveField("Annotations", gomega.HaveKey(v1alpha1.RevisionAnnotation))

	s.chapter("from upstream to Keelson", func(s story) {
		swap(s, "To Keelson")
		expectNoReplacement(s, "under-keelson")
		s.Eventually(s.machines).Should(gomega.HaveEach(withRevision))
		s.expectCleanLog(clusterctl.FirstRelease)
	})
	s.chapter("from one release to the next", func(s story) {
		shell(s.t, seed, documented(s.t, "install.md", "Upgrade"))
		expectNoReplacement(s, "upgraded")
		s.expectCleanLog(clusterctl.NextRelease)
	})
	s.chapter("back to upstream", func(s story) {
		swap(s, "Back to upstream")
		expectNoReplacement(s, "under-upstream")
		s.Expect(s.machines()).NotTo(gomega.ContainElement(withRevision))
	})
	s.chapter("removal leaves nothing of Keelson's", func(s story) {
		shell(s.t, seed, documented(s.t, "install.md", "Keeping your clusters"))
		left, err := seed.Kubectl(s.ctx, "get", "--all-namespaces", "--output=name",
			"namespaces,crds,clusterroles,clusterrolebindings,mutatingwebhookconfigurations,validatingwebhookconfigurations,"+
				"validatingadmissionpolicies,validatingadmissionpolicybindings,secrets")
		s.must(err)
		s.Expect(left).NotTo(gomega.MatchRegexp("keelson|-revision-"))
		expectNoReplacement(s, "alone")
	})
	s.Expect(o.finish().Events).To(gomega.BeEmpty())
	s.expectEtcdMatchesMachines()
}

func TestPluginInstalls(t *testing.T) {
	g, dir := gomega.NewWithT(t), t.TempDir()
	g.Expect(shell(t, env.Management, "kubectl keelson --version")).To(gomega.ContainSubstring(clusterctl.FirstRelease))
	g.Expect(shell(t, env.Management, "kubectl __complete keelson hist")).To(gomega.ContainSubstring("history"))
	shell(t, env.Management, "cd "+repository(t).ReleaseDir(clusterctl.FirstRelease)+" && sha256sum --check checksums.txt")

	install := exec.CommandContext(t.Context(), "sh", "-c", `git clone -q "file://$0" clone && cd clone && go install ./controlplane/cmd/kubectl-keelson`, env.RepoDir())
	install.Dir, install.Env = dir, append(os.Environ(), "GOBIN="+dir)
	out, err := install.CombinedOutput()
	g.Expect(err).NotTo(gomega.HaveOccurred(), "%s", out)
	g.Expect(os.RemoveAll(filepath.Join(dir, "clone"))).To(gomega.Succeed())
	for _, plugin := range []string{"kubectl keelson", filepath.Join(dir, "kubectl-keelson")} {
		g.Expect(shell(t, env.Management, plugin+" status -n kube-system")).To(gomega.ContainSubstring("No control plane was found"))
	}
}
