//go:build !cgo

package confine

import (
	"encoding/json"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAChildStaysNearItsLimitOfMemory(t *testing.T) {
	g := NewWithT(t)
	for name, text := range swelling {
		c, err := startChild(rendering.name)
		g.Expect(err).NotTo(HaveOccurred())
		request, err := json.Marshal(text)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(c.ask(t.Context(), request)).Error().To(Equal(errMemory), name)
		peak := c.command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
		t.Logf("%s: %d MiB", name, peak>>20)
		g.Expect(peak).To(BeNumerically("<", 2*mostMemory), name)
	}
}
