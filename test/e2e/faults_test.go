package e2e

import (
	"context"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/onsi/gomega"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
)

// fault is one thing that TestChaos does to a rollout. Its strike returns once the fault is gone, unless a node is dead for good.
type fault struct {
	name   string
	strike func(*chaos)
}

var faults = []fault{
	{"the manager is killed at each kind of step", (*chaos).killManagerAtEachStep},
	{"a standby takes over from a frozen manager, and back", (*chaos).failOver},
	{"an old node is killed", (*chaos).killOldNode},
	{"the new node is killed", (*chaos).killNewNode},
	{"the etcd leader is killed", (*chaos).killLeader},
	{"a node is cut off", (*chaos).cutOffNode},
	{"the management API server restarts", (*chaos).restartAPIServer},
	{"etcd runs out of space", (*chaos).runOutOfSpace},
}

// faultsInAStop are for Keelson alone, since upstream stops no API server.
var faultsInAStop = []fault{
	{"the manager is killed in a stop", func(c *chaos) { c.duringStop(func(string) { c.must(env.RestartController(c.ctx)) }) }},
	{"the leaving node is cut off in a stop", func(c *chaos) { c.duringStop(func(leaving string) { c.must(c.node(leaving).CutOff(c.ctx)) }) }},
}

// duringStop does harm as soon as the Pod that stops an API server exists, and waits until that Machine is gone.
func (c *chaos) duringStop(harm func(leaving string)) {
	var pods *corev1.PodList
	w, workload := c.catch(recordStop), c.workload()
	w.allow()
	c.Eventually(func() (_ []corev1.Pod, err error) {
		pods, err = workload.CoreV1().Pods(metav1.NamespaceSystem).List(c.ctx, metav1.ListOptions{LabelSelector: helperPods})
		return pods.Items, err
	}).WithPolling(100 * time.Millisecond).Should(gomega.HaveLen(1))
	leaving := pods.Items[0].Spec.NodeName
	harm(leaving)
	c.Eventually(c.machineNames).WithTimeout(patience).ShouldNot(gomega.ContainElement(leaving))
}

// killManagerAtEachStep kills it twice for each kind of write: before the write is stored, and after, with the reply unread.
func (c *chaos) killManagerAtEachStep() {
	killsLeft := map[writeKind]int{createInfraMachine: 2, createConfig: 2, createMachine: 2, deleteMachine: 2, releaseHook: 2}
	if env.Controller() == lab.Keelson {
		// Only before: a frozen manager's webhook would not let this write through.
		killsLeft[admitRevision] = 1
	}
	for len(killsLeft) > 0 {
		w := c.catch(slices.Collect(maps.Keys(killsLeft))...)
		c.must(env.SignalController(syscall.SIGSTOP))
		if killsLeft[w.kind]--; killsLeft[w.kind] > 0 || w.kind == admitRevision {
			c.t.Logf("killed when about to %s", w.kind)
			w.refuse()
		} else {
			c.t.Logf("killed with no reply to %s", w.kind)
			w.allow()
			c.awaitLanding(w)
		}
		maps.DeleteFunc(killsLeft, func(_ writeKind, n int) bool { return n == 0 })
		c.must(env.StopController())
		c.ambush.arm(slices.Collect(maps.Keys(killsLeft))...)
		c.must(env.RestartController(c.ctx))
	}
}

// failOver also thaws the deposed manager, which goes on for a moment with what it believed.
func (c *chaos) failOver() {
	controller, election := env.Controller(), []string{"--leader-elect-lease-duration=12s", "--leader-elect-renew-deadline=10s", "--leader-elect-retry-period=1s"}
	namespace := map[lab.Controller]string{lab.Keelson: lab.KeelsonNamespace, lab.Upstream: lab.UpstreamNamespace}[controller]
	leader := func() string {
		var leases coordinationv1.LeaseList
		c.must(env.Client.List(c.ctx, &leases, client.InNamespace(namespace)))
		if len(leases.Items) == 0 {
			return ""
		}
		return *leases.Items[0].Spec.HolderIdentity
	}
	c.must(env.Client.DeleteAllOf(c.ctx, &coordinationv1.Lease{}, client.InNamespace(namespace)))
	c.must(env.StopController())
	c.ambush.arm(deleteMachine)
	c.must(env.StartController(c.ctx, controller, append(election, "--leader-elect")...))
	c.Eventually(leader).ShouldNot(gomega.BeEmpty())
	first := leader()
	stopStandby, err := env.StartBeside(c.ctx, controller, election...)
	c.must(err)
	c.t.Cleanup(func() {
		c.must(stopStandby())
		c.must(env.SwapController(context.WithoutCancel(c.ctx), controller))
	})

	w := c.catch(deleteMachine)
	c.must(env.SignalController(syscall.SIGSTOP))
	w.allow()
	// The standby must write its record before it stops an API server, and a frozen webhook would refuse that.
	webhooksBack, err := env.ServeWebhooksBeside(c.ctx)
	c.must(err)
	c.t.Cleanup(func() { c.must(webhooksBack(context.WithoutCancel(c.ctx))) })
	c.Eventually(leader).ShouldNot(gomega.Equal(first))
	standby := leader()
	c.Eventually(c.machineNames).ShouldNot(gomega.ContainElement(w.object.Name), "the standby finishes the deletion")
	c.must(env.SignalController(syscall.SIGCONT))
	c.Eventually(env.Crashed).Should(gomega.MatchError(gomega.ContainSubstring("leader election lost")))
	c.must(env.RestartController(c.ctx))
	c.must(webhooksBack(c.ctx))

	c.must(stopStandby())
	c.Eventually(leader).ShouldNot(gomega.BeElementOf(standby, ""))
}

// duringDelete waits until the controller deletes a Machine, believing the others well, and harms one of those that fit.
func (c *chaos) duringDelete(fits func(clusterv1.Machine) bool, harm func(victim string)) {
	for {
		w := c.catch(deleteMachine)
		victims := slices.DeleteFunc(c.machines(), func(m clusterv1.Machine) bool { return m.Name == w.object.Name || !fits(m) })
		if len(victims) > 0 {
			victim := victims[c.random.IntN(len(victims))].Name
			c.t.Logf("striking %s as %s is deleted", victim, w.object.Name)
			harm(victim)
		}
		if w.allow(); len(victims) > 0 {
			return
		}
	}
}

func anyMachine(clusterv1.Machine) bool { return true }

func (c *chaos) kill(machine string) {
	c.killed = append(c.killed, machine)
	c.must(c.node(machine).Kill())
}

func (c *chaos) killOldNode() {
	c.duringDelete(func(m clusterv1.Machine) bool {
		return meta.IsStatusConditionFalse(m.Status.Conditions, clusterv1.MachineUpToDateCondition)
	}, c.kill)
}

func (c *chaos) killLeader() {
	c.duringDelete(anyMachine, func(victim string) {
		c.must(c.cluster.MoveEtcdLeader(c.ctx, victim))
		c.kill(victim)
	})
}

// killNewNode strikes around the time that its member is promoted.
func (c *chaos) killNewNode() {
	w := c.catch(createMachine)
	w.allow()
	c.awaitLanding(w)
	c.Eventually(func() string { return c.machine(w.object.Name).Status.NodeRef.Name }).ShouldNot(gomega.BeEmpty())
	time.Sleep(time.Duration(c.random.IntN(3000)) * time.Millisecond)
	c.kill(w.object.Name)
}

func (c *chaos) cutOffNode() {
	var cut string
	c.duringDelete(anyMachine, func(victim string) {
		cut = victim
		c.must(c.node(victim).CutOff(c.ctx))
	})
	isolated := c.node(cut)
	time.Sleep(2 * longestElection)
	// By now its health check may have had it removed.
	if err := isolated.Heal(c.ctx); err != nil {
		c.Eventually(c.machineNames).ShouldNot(gomega.ContainElement(cut), "%s cannot be healed: %v", cut, err)
	}
}

func (c *chaos) restartAPIServer() {
	w := c.catch(createMachine)
	c.must(env.StopAPIServer())
	w.allow()
	c.must(env.StartAPIServer(c.ctx))
}

func (c *chaos) runOutOfSpace() {
	var member uint64
	c.duringDelete(anyMachine, func(victim string) {
		members := c.etcd().Members
		member = members[slices.IndexFunc(members, func(m *pb.Member) bool { return m.Name == victim })].ID
		c.setSpaceAlarm(member, pb.AlarmRequest_ACTIVATE)
	})
	wayOut := map[lab.Controller]string{lab.Keelson: "NOSPACE: remove its cause, then run etcdctl alarm disarm", lab.Upstream: "NOSPACE"}
	c.awaitCondition(controlplanev1.KubeadmControlPlaneEtcdClusterHealthyCondition, wayOut[env.Controller()])
	c.setSpaceAlarm(member, pb.AlarmRequest_DEACTIVATE)
}

func (s story) setSpaceAlarm(member uint64, action pb.AlarmRequest_AlarmAction) {
	s.must(s.cluster.WithEtcd(s.ctx, func(ctx context.Context, etcd *clientv3.Client) error {
		_, err := pb.NewMaintenanceClient(etcd.ActiveConnection()).Alarm(ctx, &pb.AlarmRequest{Action: action, MemberID: member, Alarm: pb.AlarmType_NOSPACE})
		return err
	}))
}
