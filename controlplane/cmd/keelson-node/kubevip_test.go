package main

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestKubeVIPGivesUpTheAddressFirst(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	for name, content := range map[string]string{
		"any-name.yaml":       `spec: {containers: [{env: [{name: cp_enable, value: "true"}, {name: address, value: 192.0.2.1}]}]}`,
		"for-services.yaml":   `spec: {containers: [{env: [{name: svc_enable, value: "true"}, {name: address, value: 192.0.2.2}]}]}`,
		"kube-apiserver.yaml": `spec: {containers: [{name: kube-apiserver}]}`,
		"notes":               "no Pod",
	} {
		g.Expect(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)).To(Succeed())
	}
	var asked []string
	g.Expect(stopKubeVIP(t.Context(), dir, func(_ context.Context, address string) bool {
		g.Expect(filepath.Join(dir, "any-name.yaml")).NotTo(BeAnExistingFile())
		asked = append(asked, address)
		return len(asked) < 2
	})).To(Succeed())
	g.Expect(asked).To(Equal([]string{"192.0.2.1", "192.0.2.1"}))
	g.Expect(os.ReadDir(dir)).To(HaveLen(3))
}

func TestANodeKnowsItsOwnAddresses(t *testing.T) {
	g := NewWithT(t)
	g.Expect(hasAddress(t.Context(), "127.0.0.1")).To(BeTrue())
	g.Expect(hasAddress(t.Context(), "198.51.100.77")).To(BeFalse())
}
