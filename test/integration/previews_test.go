package integration_test

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func (s story) rehearseDeleting(policy *v1alpha1.RolloutPolicy) (string, error) {
	return env.Kubectl(s.ctx, "delete", "rolloutpolicy", policy.Name, "--dry-run=server")
}

//keelson:core
func TestAReleaseIsAnnouncedThoughASnapshotComesFirst(t *testing.T) {
	t.Parallel()
	const name = "release-snapshot"
	s := newCluster(t, lab.ClusterSpec{Name: name, Version: lab.OldVersion, Labels: map[string]string{"test": name}})
	// A store that never answers would hold up kubeadm init.
	s.settle()
	secret := v1alpha1.SecretReference{Namespace: lab.KeelsonNamespace, Name: name}
	etcd := &v1alpha1.EtcdPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}}
	etcd.Spec.ClusterSelector.MatchLabels = map[string]string{"test": name}
	etcd.Spec.Snapshots = &v1alpha1.Snapshots{
		Store: v1alpha1.Store{Endpoint: "http://127.0.0.1:1", Bucket: name, Credentials: &secret}, EncryptionKey: secret, BeforeUpgrade: true,
	}
	s.must(env.Client.Create(s.ctx, etcd))
	t.Cleanup(func() { s.must(env.Client.Delete(context.WithoutCancel(s.ctx), etcd)) })
	policy := s.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
	s.settle()

	s.patch(func(k *kcp) { k.Spec.Version = lab.NewVersion })
	s.awaitHeld(v1alpha1.AwaitingApprovalReason)
	s.Eventually(s.condition(v1alpha1.RolloutHeldCondition)).Should(ContainSubstring(v1alpha1.AwaitingSnapshotReason))
	s.Expect(s.rehearseDeleting(policy)).To(saying("Warning", "releases the held rollout of 1 cluster"))
}

//keelson:core
func TestNoReleaseIsAnnouncedOfARefusedSpec(t *testing.T) {
	t.Parallel()
	const name = "release-refused"
	s := newCluster(t, lab.ClusterSpec{Name: name, Version: "v1.32.3", Labels: map[string]string{"test": name}, Mutate: func(k *kcp) {
		k.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs = []bootstrapv1.Arg{lab.Arg("cloud-provider", "external")}
	}})
	policy := s.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
	s.settle()
	s.patch(func(k *kcp) {
		k.Annotations[v1alpha1.AllowFlagsAnnotation], k.Spec.Version = "cloud-provider", "v1.33.4"
	})
	s.awaitHeld(v1alpha1.AwaitingApprovalReason)
	s.Expect(s.rehearseDeleting(policy)).To(saying("Warning", "releases the held rollout"))

	s.annotate(v1alpha1.AllowFlagsAnnotation, "")
	s.awaitHeld(v1alpha1.ConfigurationRefusedReason)
	s.Eventually(s.rehearseDeleting, restraint).WithArguments(policy).ShouldNot(ContainSubstring("Warning"))
}
