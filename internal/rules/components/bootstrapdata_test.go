package components_test

import (
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/rules/components"
)

func TestAliasesInAFieldAreNotWrittenOut(t *testing.T) {
	g := NewWithT(t)
	judge := func(key string) []components.Finding {
		s := spec(t, "1.34", "{}")
		s.Config.Users = []bootstrapv1.User{{Name: "ops", SSHAuthorizedKeys: []string{key}}}
		return components.Judge(s, components.Facts{})
	}
	g.Expect(judge("ssh-ed25519 AAAA ops@*.example.com")).To(BeEmpty())

	swelling := "[&a " + strings.Repeat("x", 1000) + ", &b [" + strings.Repeat("*a,", 150) + "], " + strings.Repeat("*b,", 40) + "]"
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	findings := judge(swelling)
	runtime.ReadMemStats(&after)
	g.Expect(after.TotalAlloc-before.TotalAlloc).To(BeNumerically("<", 1<<20), "written out, the key has 6 MB")
	expect(t, findings, "refuse: invalid YAML")
}
