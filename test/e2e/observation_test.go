package e2e

import (
	"time"

	"github.com/onsi/gomega"

	"github.com/keelson/keelson/test/lab"
)

// longestOutage allows for the load balancer's checks and an etcd election on a busy machine, but not for a lost quorum.
const longestOutage = 45 * time.Second

// observation records a cluster's Machines and writes to it, from observe until finish.
type observation struct {
	story
	recorder *lab.Recorder
	writer   *lab.Writer
}

func (s story) observe() observation {
	s.t.Helper()
	recorder, err := s.cluster.Record(s.ctx)
	s.must(err)
	writer, err := s.cluster.StartWriter(s.ctx)
	s.must(err)
	return observation{story: s, recorder: recorder, writer: writer}
}

func (o observation) history() lab.History {
	o.t.Helper()
	history, err := o.recorder.History(o.ctx)
	o.must(err)
	return history
}

func (o observation) created() []string { return o.history().Created }

func (o observation) deleted() []string { return o.history().Deleted }

// awaitCreated waits for the nth new control-plane Machine, counting from 1, and returns its name.
func (o observation) awaitCreated(n int) string {
	o.t.Helper()
	o.Eventually(func() int { return len(o.created()) }).Should(gomega.BeNumerically(">=", n), "Machines created")
	return o.created()[n-1]
}

// finish checks that the cluster stayed writable and lost no acknowledged write, and returns what happened to its Machines.
func (o observation) finish() lab.History {
	o.t.Helper()
	writes, err := o.writer.Stop(o.ctx)
	o.must(err)
	history := o.history()
	o.t.Logf("%d Machines created and %d deleted, between %d and %d at once; %d writes acknowledged and %d failed, longest gap %s",
		len(history.Created), len(history.Deleted), history.Min, history.Max,
		writes.Acknowledged, len(writes.Failed), writes.LongestGap.Round(100*time.Millisecond))
	o.Expect(writes.Lost).To(gomega.BeEmpty(), "acknowledged writes were lost")
	o.Expect(writes.Acknowledged).To(gomega.BeNumerically(">", 0), "no write succeeded")
	o.Expect(writes.LongestGap).To(gomega.BeNumerically("<", longestOutage), "the cluster took no writes for too long")
	return history
}

// expectEtcdMatchesMachines checks that etcd has one voting member per Machine, no other member and no alarm.
func (s story) expectEtcdMatchesMachines() {
	s.t.Helper()
	etcd := s.etcd()
	s.Expect(etcd.Names()).To(gomega.ConsistOf(s.machineNames()), "etcd's members")
	s.Expect(etcd.Members).To(gomega.HaveEach(gomega.HaveField("IsLearner", false)))
	s.Expect(etcd.Alarms).To(gomega.BeEmpty())
}
