package integration_test

import (
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// plan previews what the next reconcile would apply.
func (r *repository) plan(flags ...string) pluginRun {
	r.t.Helper()
	objects := append([]client.Object{r.manifest}, r.others...)
	if r.class != nil {
		objects = append(objects, r.class.Objects()...)
	}
	for i, object := range objects {
		kind, err := env.Client.GroupVersionKindFor(object)
		r.must(err)
		objects[i] = object.DeepCopyObject().(client.Object)
		objects[i].GetObjectKind().SetGroupVersionKind(kind)
	}
	asFlux := []string{"plan", "-f", r.writeManifest(objects...), "--server-side", "--force-conflicts", "--field-manager=kustomize-controller"}
	return r.keelson(append(asFlux, flags...)...)
}

func (r *repository) asTenant() string { return "--as=tenant-" + r.name }

//keelson:core
func TestEveryAccountOfWorkersAgrees(t *testing.T) {
	fromGit(t, "worker-story", func(r *repository) {
		r.awaitOnlyWorker("")
		name := "MachineDeployment " + r.onlyDeployment().Name
		replaced := name + ": 1 worker would be replaced (bootstrap template)"
		r.Expect(r.plan(r.asTenant())).To(exits(0))

		r.t.Log("plan counts workers that no policy holds")
		r.changeWorkers("second")
		r.Expect(r.plan(r.asTenant())).To(exits(1, replaced, "the rollout starts now"))

		r.t.Log("under a policy it names the gate, or says that it cannot")
		policy := r.gateWorkers(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
		const held = "the rollout is held (AwaitingApproval)"
		r.Expect(r.plan()).To(exits(1, replaced, held))
		r.Expect(r.plan(r.user("viewer", "viewer", "policy-viewer"))).To(exits(1, replaced, held))
		r.Expect(r.plan(r.asTenant())).To(exits(1, replaced, "you may not read RolloutPolicies"))

		r.reconcile()
		r.awaitHeld(v1alpha1.AwaitingApprovalReason)
		r.Expect(r.keelson("plan", r.name, r.asTenant())).To(exits(1, replaced, held))
		r.Expect(r.keelson("status", r.name, r.asTenant())).To(exits(0, "held (AwaitingApproval)", name+": 1 wanted, 1 outdated, held"))
		r.Expect(r.keelson("doctor", r.name, "--for", "swap")).To(exits(1, "PausedWorkers", "Keelson has paused "+name))
		suspended := HavePrefix(fluxInProgress + " Suspended")
		r.expectHealth(suspended, suspended)
		r.Expect(r.health(r.onlyDeployment())).To(suspended)

		r.t.Log("a change of the policy says that it releases them")
		released := saying("releases the held workers of 1 cluster: " + r.name + "/" + r.name)
		r.Eventually(func() (string, error) {
			return env.Kubectl(r.ctx, "delete", "rolloutpolicy", policy.Name, "--dry-run=server")
		}).Should(released)
		edit := func(spec string) (string, error) {
			return env.Kubectl(r.ctx, "patch", "rolloutpolicy", policy.Name, "--dry-run=server", "--type=merge", "-p", `{"spec":`+spec+`}`)
		}
		r.Expect(edit(`{"workers":false}`)).To(released)
		r.Expect(edit(`{"maxConcurrent":5}`)).NotTo(ContainSubstring("Warning"))

		r.t.Log("without the policy, nothing stays paused")
		r.must(env.Client.Delete(r.ctx, policy))
		r.Eventually(r.workerCommands).Should(ConsistOf("second"))
		r.Eventually(func() string { return r.health(r.onlyDeployment()) }).Should(HavePrefix(fluxCurrent + " Healthy"))
		r.Expect(r.keelson("doctor", r.name).Text).NotTo(ContainSubstring("PausedWorkers"))
	}, (*repository).withPlainWorker)
}

func TestPlanFollowsAHeldVersionToItsWithdrawal(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "version-story", true, (*repository).withPlainWorker)
	r.settle()
	r.awaitOnlyWorker("")
	r.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})

	r.setVersion(lab.NewVersion)
	r.Expect(r.plan(r.asTenant())).To(exits(1, "1 Machine would be replaced, and 1 worker would be replaced"))
	r.Expect(r.reconcile()).To(ContainElement(ContainSubstring("after the control plane, it replaces 1 worker of MachineDeployment")))
	r.awaitHeld(v1alpha1.AwaitingApprovalReason)

	r.setVersion(lab.OldVersion)
	r.Expect(r.plan(r.asTenant())).To(exits(0, "no Machine would change", "Version "+lab.NewVersion+" is withdrawn"))
}

func TestMachinePoolsAreSaidNotToWait(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "pool-story", true)
	r.settle()
	r.addPool("pool", lab.OldVersion)
	const notHeld = "no hold or policy can keep a MachinePool waiting"
	r.Expect(r.plan(r.asTenant())).To(exits(1, "MachinePool pool", notHeld))
	r.reconcile()

	policy := r.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
	r.Expect(env.Kubectl(r.ctx, "patch", "rolloutpolicy", policy.Name, "--dry-run=server", "--type=merge", "-p", `{"spec":{"workers":true}}`)).
		To(saying(notHeld, r.name+"/"+r.name))
	r.Expect(r.keelson("status", r.name, r.asTenant())).To(exits(0, "MachinePool pool", notHeld))
	r.Expect(r.keelson("doctor", r.name).Text).To(saying("PoolNotHeld", notHeld))
}
