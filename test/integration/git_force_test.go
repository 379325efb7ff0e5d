package integration_test

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func TestFluxWithForce(t *testing.T) {
	fromGit(t, "git-force", func(r *repository) {
		r.flux.Force = true
		r.refusalsDeleteNothing()
		r.poolFollowsTheControlPlane()
	})
}

func (r *repository) refusalsDeleteNothing() {
	clusterUID, controlPlaneUID := r.stored().UID, r.kcp().UID
	expectRefusal := func(phrases ...string) {
		r.t.Helper()
		// Flux tries again after a check that a busy API server cut short.
		r.Eventually(func() error {
			_, err := r.apply()
			return err
		}, "1m").Should(And(Satisfy(apierrors.IsForbidden), MatchError(saying(phrases...))))
		r.Expect(r.stored()).To(And(HaveField("UID", clusterUID), HaveField("DeletionTimestamp", BeNil())))
		r.Expect(r.kcp()).To(And(HaveField("UID", controlPlaneUID), HaveField("DeletionTimestamp", BeNil())))
	}

	// Core's own check of the step is turned off, since its refusal is a 422.
	r.manifest.Annotations = map[string]string{clusterv1.ClusterTopologyUnsafeUpdateVersionAnnotation: ""}
	r.setVersion("v1.35.0")
	expectRefusal("version: Forbidden", "skip a minor", "go to 1.34 first")
	r.setVersion(lab.OldVersion)
	r.manifest.Annotations = nil

	if r.class != nil {
		r.forceReplacesOnlyASoundTemplate()
		return
	}
	configuration := &r.controlPlane.Spec.KubeadmConfigSpec.ClusterConfiguration
	configuration.ControlPlaneEndpoint = "elsewhere.example.com:6443"
	expectRefusal("cannot be modified")
	configuration.ControlPlaneEndpoint, configuration.FeatureGates = "", map[string]bool{"this is immutable": true, "an immutable field": true}
	expectRefusal("featureGates")

	r.t.Log("kubectl apply --force, which Argo CD runs too, shows the whole refusal")
	configuration.FeatureGates = nil
	doomed := r.controlPlane.DeepCopy()
	doomed.SetGroupVersionKind(controlplanev1.GroupVersion.WithKind("KubeadmControlPlane"))
	doomed.Spec.Version, doomed.Spec.Replicas = "v1.35.0", new(int32(2))
	_, err := r.tenant.Kubectl(r.ctx, "apply", "--force", "-f", r.writeManifest(doomed))
	r.Expect(err).To(MatchError(saying("Forbidden", "spec.replicas", "even number", "spec.version", "go to 1.34 first")))
	r.Expect(r.keelson("plan", "-f", r.writeManifest(doomed))).To(exits(2, "even number", "go to 1.34 first"))
	r.Expect(r.kcp()).To(And(HaveField("UID", controlPlaneUID), HaveField("DeletionTimestamp", BeNil())))
}

func (r *repository) forceReplacesOnlyASoundTemplate() {
	template := r.class.ControlPlane.DeepCopy()
	template.Name = "replaceable"
	apply := func() error {
		_, err := r.flux.Apply(r.ctx, template)
		return err
	}
	uid := func() types.UID {
		return get(r.story, template.Name, &controlplanev1.KubeadmControlPlaneTemplate{}).UID
	}
	r.must(apply())
	first, config := uid(), &template.Spec.Template.Spec.KubeadmConfigSpec

	config.ClusterConfiguration.FeatureGates = map[string]bool{"NoSuchGate": true}
	r.Expect(apply()).To(And(Satisfy(apierrors.IsForbidden), MatchError(ContainSubstring("NoSuchGate"))))
	r.Expect(uid()).To(Equal(first))

	config.ClusterConfiguration.FeatureGates, config.PreKubeadmCommands = nil, []string{"date"}
	r.must(apply())
	r.Expect(uid()).NotTo(Equal(first))
}

const deferredVersion = "keelson.cluster.x-k8s.io/deferred-version"

// addPool adds a MachinePool to the repository. Simulated machines have none, so it is paused: only its spec is judged.
func (r *repository) addPool(name, version string) *clusterv1.MachinePool {
	pool := &clusterv1.MachinePool{ObjectMeta: metav1.ObjectMeta{Namespace: r.name, Name: name, Annotations: map[string]string{clusterv1.PausedAnnotation: ""}}}
	pool.Spec.ClusterName = r.name
	pool.Spec.Template.Spec = clusterv1.MachineSpec{
		ClusterName: r.name, Version: version, Bootstrap: clusterv1.Bootstrap{DataSecretName: new("unused")},
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: "infrastructure.cluster.x-k8s.io", Kind: "DevMachinePool", Name: name},
	}
	r.others = append(r.others, pool)
	r.t.Cleanup(func() {
		ctx, noFinalizers := context.WithoutCancel(r.ctx), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
		r.must(client.IgnoreNotFound(env.Client.Delete(ctx, pool)))
		r.must(client.IgnoreNotFound(env.Client.Patch(ctx, pool, noFinalizers)))
	})
	return pool
}

func (r *repository) poolFollowsTheControlPlane() {
	old, history := r.names(), r.record()
	raised := r.addPool("raised", lab.OldVersion)
	r.reconcile()
	pools := func() []*clusterv1.MachinePool {
		return []*clusterv1.MachinePool{get(r.story, "raised", &clusterv1.MachinePool{}), get(r.story, "added", &clusterv1.MachinePool{})}
	}
	waiting := And(HaveField("Spec.Template.Spec.Version", lab.OldVersion), HaveField("Annotations", HaveKeyWithValue(deferredVersion, lab.NewVersion)))
	notWaitingAt := func(version string) OmegaMatcher {
		return And(HaveField("Spec.Template.Spec.Version", version), HaveField("Annotations", Not(HaveKey(deferredVersion))))
	}

	r.t.Log("one commit raises the control plane, under a hold, and the pools")
	r.manifest.Annotations = onHold("until Saturday")
	r.setVersion(lab.NewVersion)
	raised.Spec.Template.Spec.Version = lab.NewVersion
	r.addPool("added", lab.NewVersion)
	r.Expect(r.reconcile()).To(ContainElement(saying("stays at "+lab.OldVersion, "raises it to "+lab.NewVersion)))
	r.awaitHeld(v1alpha1.ManualHoldReason)
	r.Expect(pools()).To(HaveEach(waiting))
	r.Expect(r.fluxHealth(pools()[0])).To(Equal(fluxInProgress))

	r.t.Log("taking a pool's version back ends its wait, and kubectl is still refused")
	raised.Spec.Template.Spec.Version = lab.OldVersion
	r.reconcile()
	r.Expect(pools()[0]).To(notWaitingAt(lab.OldVersion))
	_, err := r.tenant.Kubectl(r.ctx, "patch", "machinepool", "added", "--type=merge", "-p", `{"spec":{"template":{"spec":{"version":"`+lab.NewVersion+`"}}}}`)
	r.Expect(err).To(MatchError(saying("Forbidden", "still runs 1.33")))
	raised.Spec.Template.Spec.Version = lab.NewVersion

	r.t.Log("the commit that lifts the hold applies, and the pools wait for the last old API server")
	r.block(old...)
	r.manifest.Annotations = nil
	r.Expect(r.reconcile()).To(ContainElement(saying("releases the held rollout of 1 cluster: " + r.name + "/" + r.name)))
	r.awaitDeleting()
	r.reconcile()
	r.Expect(pools()).To(HaveEach(waiting))

	r.unblock(old...)
	r.awaitReplaced(history, old...)
	r.reconcile()
	r.Expect(pools()).To(HaveEach(notWaitingAt(lab.NewVersion)))
	r.Eventually(func() string { return r.fluxHealth(pools()[0]) }).Should(Equal(fluxCurrent))
}
