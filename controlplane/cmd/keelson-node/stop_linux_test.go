package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestOnlyTheAPIServerOfTheNamedBootIsStopped(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	for _, name := range []string{"etcd.yaml", "kube-apiserver.yaml"} {
		g.Expect(os.WriteFile(filepath.Join(dir, name), nil, 0o600)).To(Succeed())
	}
	bootID, err := os.ReadFile(bootIDFile)
	g.Expect(err).NotTo(HaveOccurred())
	stop := func(bootID string) error {
		return run([]string{"stop-apiserver", "--manifests=" + dir, "--boot-id=" + bootID})
	}

	g.Expect(stop("an earlier Machine's")).To(MatchError(ContainSubstring("left running")))
	g.Expect(stop("")).To(MatchError(ContainSubstring("left running")))
	g.Expect(os.ReadDir(dir)).To(HaveLen(2))
	for range 2 {
		g.Expect(stop(strings.TrimSpace(string(bootID)))).To(Succeed())
		g.Expect(os.ReadDir(dir)).To(ConsistOf(HaveField("Name()", "etcd.yaml")))
	}
}
