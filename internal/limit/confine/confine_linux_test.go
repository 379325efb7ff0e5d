package confine

import (
	"context"
	"os"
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
