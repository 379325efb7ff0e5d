package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/onsi/gomega"

	"github.com/keelson/keelson/test/lab"
)

var chaosSeed = flag.Uint64("seed", 1, "chooses the order, victims and timing of TestChaos's faults")

const (
	// longestElection allows for an election on a busy machine. It is well short of the time that a node stays cut off.
	longestElection = 20 * time.Second
	// patience is how long a controller gets to recover from a fault.
	patience = 5 * time.Minute
)

// chaos is a cluster that is kept rolling, so that each fault strikes in the middle of a replacement.
type chaos struct {
	story
	random *rand.Rand
	ambush *ambush
	// killed names the Machines whose node was killed.
	killed []string
}

func TestChaos(t *testing.T) {
	for _, maxSurge := range []int32{1, 0} {
		t.Run(fmt.Sprint("maxSurge=", maxSurge), func(t *testing.T) {
			random := rand.New(rand.NewPCG(*chaosSeed, uint64(maxSurge)))
			left := slices.Clone(faults)
			if env.Controller() == lab.Keelson {
				left = append(left, faultsInAStop...)
			}
			random.Shuffle(len(left), func(i, j int) { left[i], left[j] = left[j], left[i] })
			// A failure leaves its cluster in an unknown state, so the faults after it get another.
			for n := 1; len(left) > 0; n++ {
				if t.Run(fmt.Sprint("cluster ", n), func(t *testing.T) { endure(t, maxSurge, random, &left) }) {
					return
				}
			}
		})
	}
}

// endure takes faults off the list until none is left or one is not survived.
func endure(t *testing.T, maxSurge int32, random *rand.Rand, left *[]fault) {
	first := (*left)[0]
	*left = (*left)[1:]
	name := fmt.Sprintf("chaos-%d-%d", maxSurge, len(*left))
	s := newCluster(t, lab.ClusterSpec{Name: name, Replicas: 3, MaxSurge: &maxSurge, Labels: map[string]string{"test": name}, Images: []string{env.NodeHelperArchive()}})
	if env.Controller() == lab.Keelson {
		s.stopAPIServers()
	}
	s.settle()
	s.checkHealth()
	ambush := s.layAmbush()
	for f := first; ; f, *left = (*left)[0], (*left)[1:] {
		s.chapter(f.name, func(s story) {
			c := &chaos{story: s, random: random, ambush: ambush}
			c.watchOver(maxSurge, func() {
				f.strike(c)
				c.awaitRecovery()
			})
		})
		if len(*left) == 0 {
			break
		}
	}
	s.chapter("the last rollout finishes", func(s story) {
		(&chaos{story: s}).watchOver(maxSurge, s.settle)
		s.expectEtcdMatchesMachines()
		s.expectNoHelperPod()
	})
}

// watchOver checks that, while something happens, no acknowledged write is lost, etcd keeps its quorum and the surge holds.
func (c *chaos) watchOver(maxSurge int32, happen func()) {
	o := c.observe()
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	longest := make(chan time.Duration, 1)
	go func() { longest <- longestWithoutQuorum(ctx, c.cluster) }()
	happen()
	stop()
	outage := <-longest
	c.t.Logf("longest time without an answer from a quorum: %s", outage.Round(100*time.Millisecond))
	c.Expect(o.finish().Max).To(gomega.BeNumerically("<=", 3+maxSurge), "most Machines at once")
	c.Expect(outage).To(gomega.BeNumerically("<", longestElection), "etcd lost its quorum")
}

func longestWithoutQuorum(ctx context.Context, cluster *lab.Cluster) (longest time.Duration) {
	for last := time.Now(); ctx.Err() == nil; time.Sleep(time.Second) {
		_, err := cluster.Etcd(ctx)
		if longest = max(longest, time.Since(last)); err == nil {
			last = time.Now()
		}
	}
	return longest
}

// catch waits for the controller's next write of one of these kinds. If the rollout finishes first, it starts another.
func (c *chaos) catch(kinds ...writeKind) write {
	c.t.Helper()
	c.ambush.arm(kinds...)
	for deadline, tick := time.After(patience), time.Tick(time.Second); ; {
		select {
		case w := <-c.ambush.caught:
			return w
		case <-deadline:
			c.ambush.arm()
			c.t.Fatalf("the controller did not %s: %v", kinds, c.cluster.Settled(c.ctx))
		case <-tick:
			if c.cluster.Settled(c.ctx) == nil {
				c.expectEtcdMatchesMachines()
				c.t.Log("a rollout is finished, and the next begins")
				c.patch(withVIP(time.Now().String()))
			}
		}
	}
}

// awaitRecovery waits until no killed node is left, and the rollout has finished or goes on to its next delete.
// That one is refused once, to leave it for the next fault.
func (c *chaos) awaitRecovery() {
	c.t.Helper()
	c.Eventually(c.machineNames).WithTimeout(patience).ShouldNot(gomega.ContainElement(gomega.BeElementOf(c.killed)), "killed nodes")
	c.ambush.arm(deleteMachine)
	defer c.ambush.arm()
	c.Eventually(func() error {
		select {
		case w := <-c.ambush.caught:
			w.refuse()
			return nil
		default:
			return c.cluster.Settled(c.ctx)
		}
	}).WithTimeout(patience).Should(gomega.Succeed())
}
