package confine

import (
	"context"
	"encoding/json"
	"os"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
)

func TestARunEndsWithItsRequest(t *testing.T) {
	g := NewWithT(t)
	ctx, cancel := context.WithCancel(t.Context())
	var runs errgroup.Group
	announcement := occupy(ctx, t, &runs, "a")
	var pid []byte
	g.Eventually(func() []byte {
		pid, _ = os.ReadFile(announcement)
		return pid
	}, time.Minute).ShouldNot(BeEmpty())
	g.Expect("/proc/" + string(pid)).To(BeADirectory())

	cancel()
	g.Expect(runs.Wait()).To(Succeed())
	g.Expect("/proc/" + string(pid)).NotTo(BeADirectory())
}

// The child measures itself, so this asks the kernel what it really came to.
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
