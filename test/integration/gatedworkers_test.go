package integration_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func (s story) onlyDeployment() *clusterv1.MachineDeployment {
	s.t.Helper()
	var list clusterv1.MachineDeploymentList
	s.must(env.Client.List(s.ctx, &list, client.InNamespace(s.cluster.Namespace)))
	s.Expect(list.Items).To(HaveLen(1))
	return &list.Items[0]
}

func (s story) workersArePaused() bool {
	paused := s.onlyDeployment().Spec.Paused
	return paused != nil && *paused
}

// gateWorkers adds a policy with workers, and waits until that is in force.
func (s story) gateWorkers(spec v1alpha1.RolloutPolicySpec) *v1alpha1.RolloutPolicy {
	s.t.Helper()
	spec.Workers = true
	policy := s.addPolicy(spec)
	s.Eventually(s.onlyDeployment).Should(HaveField("Labels", HaveKey(v1alpha1.GatedLabel)))
	return policy
}

// changeWorkers gives the workers another bootstrap template, whose one command is its name.
func (r *repository) changeWorkers(name string) {
	if r.class != nil {
		r.class.WorkerBootstrap.Name, r.class.WorkerBootstrap.Spec.Template.Spec.PreKubeadmCommands = name, []string{name}
		return
	}
	bootstrap := env.NewClass(r.name, name).WorkerBootstrap
	bootstrap.Spec.Template.Spec.PreKubeadmCommands = []string{name}
	deployment := r.others[slices.IndexFunc(r.others, func(o client.Object) bool { return o.GetName() == "old" })]
	deployment.(*clusterv1.MachineDeployment).Spec.Template.Spec.Bootstrap.ConfigRef.Name = bootstrap.Name
	r.others = append(r.others, bootstrap)
}

// workerCommands returns the command that changeWorkers has set, or "", of each worker that is not being deleted.
func (s story) workerCommands() (commands []string, _ error) {
	for _, worker := range s.workers() {
		if !worker.DeletionTimestamp.IsZero() {
			continue
		}
		config := &bootstrapv1.KubeadmConfig{}
		if err := env.Client.Get(s.ctx, client.ObjectKey{Namespace: worker.Namespace, Name: worker.Spec.Bootstrap.ConfigRef.Name}, config); err != nil {
			return nil, err
		}
		commands = append(commands, strings.Join(config.Spec.PreKubeadmCommands, ""))
	}
	return commands, nil
}

//keelson:core
func TestWorkersWaitAtTheGates(t *testing.T) {
	fromGit(t, "gated", func(r *repository) {
		worker, old, history := r.awaitOnlyWorker(""), r.names(), r.record()
		r.gateWorkers(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval, Freezes: freezeNow, MaxConcurrent: new(int32(1))})
		_, err := r.cluster.AddMachineHealthCheck(r.ctx, func(check *clusterv1.MachineHealthCheck) {
			check.Spec.Selector.MatchLabels = map[string]string{clusterv1.MachineDeploymentNameLabel: r.onlyDeployment().Name}
		})
		r.must(err)
		r.changeWorkers("second")
		r.reconcile()
		r.Eventually(r.condition(v1alpha1.RolloutHeldCondition)).Should(saying("True/AwaitingApproval", "1 worker", v1alpha1.FrozenReason))

		r.t.Log("a deleted worker and an unhealthy one are replaced at the template that runs")
		r.must(env.Client.Delete(r.ctx, &worker))
		worker = r.awaitOnlyWorker(worker.Name)
		r.markUnhealthy(worker.Name)
		r.awaitOnlyWorker(worker.Name)
		r.Expect(r.workerCommands()).To(ConsistOf(""))
		r.Expect(r.onlyDeployment().Annotations).NotTo(HaveKey(clusterv1.RevisionAnnotation), "an empty one keeps each new Node tainted")

		r.t.Log("one approval covers the control plane, and then the workers")
		r.editConfig("second-control-plane", func(config *bootstrapv1.KubeadmConfigSpec) { config.PostKubeadmCommands = []string{"true"} })
		r.reconcile()
		r.Eventually(r.condition(v1alpha1.RolloutHeldCondition)).Should(ContainSubstring("postKubeadmCommands"))
		r.block(old...)
		r.expedite()
		r.awaitDeleting()
		r.Consistently(r.workersArePaused).Should(BeTrue())
		r.unblock(old...)
		r.awaitReplaced(history, old...)
		r.Eventually(r.workerCommands).Should(ConsistOf("second"))
		r.Eventually(r.kcp).ShouldNot(HaveField("Labels", HaveKey(v1alpha1.SlotLabel)))
		r.Expect(r.workersArePaused()).To(BeFalse())

		r.t.Log("and not the next commit")
		r.changeWorkers("third")
		r.reconcile()
		r.awaitHeld(v1alpha1.AwaitingApprovalReason)
		r.Consistently(r.workerCommands).Should(ConsistOf("second"))
	}, (*repository).withPlainWorker)
}

func TestAChangeOfWorkersThatComesBackCanBeApprovedAgain(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "again", false, (*repository).withPlainWorker)
	r.settle()
	r.awaitOnlyWorker("")
	r.gateWorkers(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
	rollOut := func(name string, approve func()) {
		r.reconcile()
		r.awaitHeld(v1alpha1.AwaitingApprovalReason)
		approve()
		r.Eventually(r.workerCommands).Should(ConsistOf(name))
		r.Eventually(r.kcp).ShouldNot(HaveField("Labels", HaveKey(v1alpha1.SlotLabel)))
	}
	r.changeWorkers("good")
	rollOut("good", func() { r.approve() })
	r.changeWorkers("bad")
	rollOut("bad", r.expedite)
	r.others = r.others[:len(r.others)-2]
	r.changeWorkers("good")
	rollOut("good", func() { r.approve() })
}

func TestNoWorkerIsRemediatedWhoseTemplateGitHasPruned(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "pruned", false, (*repository).withPlainWorker)
	r.settle()
	worker := r.awaitOnlyWorker("")
	r.gateWorkers(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
	_, err := r.cluster.AddMachineHealthCheck(r.ctx, func(check *clusterv1.MachineHealthCheck) {
		check.Spec.Selector.MatchLabels = map[string]string{clusterv1.MachineDeploymentNameLabel: r.onlyDeployment().Name}
	})
	r.must(err)
	old := get(r.story, r.onlyDeployment().Spec.Template.Spec.Bootstrap.ConfigRef.Name, &bootstrapv1.KubeadmConfigTemplate{})
	r.changeWorkers("second")
	r.reconcile()
	r.awaitHeld(v1alpha1.AwaitingApprovalReason)
	r.must(env.Client.Delete(r.ctx, old))

	r.markUnhealthy(worker.Name)
	r.Eventually(r.condition(v1alpha1.RolloutHeldCondition)).Should(ContainSubstring("put back KubeadmConfigTemplate " + old.Name))
	r.Consistently(r.workers).Should(ConsistOf(And(HaveField("Name", worker.Name), HaveField("DeletionTimestamp", BeNil()))))

	old.ObjectMeta = metav1.ObjectMeta{Namespace: old.Namespace, Name: old.Name}
	r.must(env.Client.Create(r.ctx, old))
	r.awaitOnlyWorker(worker.Name)
}

func TestWorkersStayPausedOnlyForTheirOwner(t *testing.T) {
	fromGit(t, "own-pause", func(r *repository) {
		r.awaitOnlyWorker("")
		policy, name := r.gateWorkers(v1alpha1.RolloutPolicySpec{Freezes: freezeNow}), r.onlyDeployment().Name
		pause := func(value string) {
			r.kubectl("patch", "machinedeployment", name, "--field-manager=on-call", "--type=merge", "-p", `{"spec":{"paused":`+value+`}}`)
		}
		pause("true")
		r.changeWorkers("second")
		r.reconcile()
		r.change(policy, func() { policy.Spec.Freezes = nil })
		r.Consistently(r.workersArePaused, 3*restraint).Should(BeTrue())

		r.t.Log("lifting it passes no gate")
		r.change(policy, func() { policy.Spec.Freezes = freezeNow })
		pause("null")
		r.awaitHeld(v1alpha1.FrozenReason)
		r.Expect(r.workersArePaused()).To(BeTrue())

		r.t.Log("a policy that no longer selects the cluster leaves nothing paused")
		r.change(policy, func() { policy.Spec.ClusterSelector.MatchLabels = map[string]string{"test": "none"} })
		r.Eventually(r.workerCommands).Should(ConsistOf("second"))
		r.Expect(r.onlyDeployment().Labels).NotTo(HaveKey(v1alpha1.GatedLabel))
	}, (*repository).withPlainWorker)
}

func TestAgainstUpstreamWorkersAreNotLeftPaused(t *testing.T) {
	r := newRepository(t, "swap-workers", true, (*repository).withPlainWorker)
	r.settle()
	r.awaitOnlyWorker("")
	r.gateWorkers(v1alpha1.RolloutPolicySpec{Freezes: freezeNow})
	r.changeWorkers("second")
	r.reconcile()
	r.awaitHeld(v1alpha1.FrozenReason)

	t.Cleanup(func() { r.must(env.SwapController(context.Background(), lab.Keelson)) })
	r.must(env.SwapController(t.Context(), lab.Upstream))
	// Cluster API applies a topology again when its Cluster changes, and otherwise within its sync period.
	r.manifest.Labels["swapped"] = "true"
	r.manifest.Spec.Topology.Workers.MachineDeployments[0].Metadata.Labels = map[string]string{"swapped": "true"}
	r.reconcile()
	r.Eventually(r.workerCommands).Should(ConsistOf("second"))
}
