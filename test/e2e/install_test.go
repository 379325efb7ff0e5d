package e2e

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/blang/semver/v4"
	"github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/rules/versions"
	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/clusterctl"
)

func TestSelfHosted(t *testing.T) {
	t.Parallel()
	seed := newSeed(t, "seed")
	installKeelson(t, seed, "")
	s := newClusterIn(t, seed, forPods(t, lab.ClusterSpec{Name: "own", Version: previous, EtcdTag: upgradableEtcd, Mutate: withVIP("first")}))

	s.chapter("the Pod has its own account, and no more privilege than it needs", checkPod)
	s.chapter("the release's cluster template is accepted", checkClusterTemplate)
	s.chapter("the Pod creates and rolls a cluster", func(s story) {
		s.settle()
		old, o := s.machineNames(), s.observe()
		s.patch(withVIP("second"))
		s.settle()
		s.expectReplacedOnce(o.finish(), old)
		s.patch(func(kcp *controlplanev1.KubeadmControlPlane) { kcp.Spec.Replicas = new(int32(3)) })
		s.settle()
		s.expectEtcdMatchesMachines()
		s.expectCleanLog("Removing etcd member")
	})
	s.chapter("the Pod gives up its Lease when it stops", checkLeaseRelease)

	own := s.promote(t)
	installKeelson(t, own, "export KEELSON_BLOCKED_MANAGEMENT_VERSIONS="+minorOf(latest))
	s.chapter("a move replaces no Machine, and what was held stays held", func(s story) { moveWhileHeld(s, own) })
	s.cluster = own.Cluster(s.cluster.Namespace, s.cluster.Name)
	s.chapter("the cluster does not restore itself", func(s story) {
		restore := &v1alpha1.EtcdRestore{Spec: v1alpha1.EtcdRestoreSpec{ClusterName: s.cluster.Name, Snapshot: "any", Force: true}}
		restore.Namespace, restore.Name = s.cluster.Namespace, "own"
		s.must(own.Client.Create(s.ctx, restore))
		s.Expect(s.awaitRestore(restore, v1alpha1.RestoreRefused).Message).To(gomega.ContainSubstring("self-hosted"))
	})
	s.chapter("the cluster upgrades itself, once its block is lifted", upgradeItself)
	shell(t, seed, documented(t, "install.md", "With no control planes left"))
}

func minorOf(version string) string { return versions.MinorOf(semver.MustParse(version[1:])).String() }

func checkPod(s story) {
	pod := s.keelsonPod()
	s.Expect(pod.Spec.ServiceAccountName).To(gomega.Equal("keelson-manager"))
	s.Expect(pod.Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem).To(gomega.HaveValue(gomega.BeTrue()))
	shell(s.t, s.cluster.Home(), "kubectl label --warnings-as-errors --dry-run=server namespace keelson-system pod-security.kubernetes.io/enforce=restricted")
	s.expectCleanLog(clusterctl.FirstRelease)
}

func checkClusterTemplate(s story) {
	s.Expect(shell(s.t, s.cluster.Home(), `
export INFRASTRUCTURE_CLUSTER_KIND=LabCluster INFRASTRUCTURE_MACHINE_TEMPLATE_KIND=LabMachineTemplate
clusterctl generate cluster sample --kubernetes-version `+latest+` --from `+repository(s.t).ReleaseDir(clusterctl.FirstRelease)+`/cluster-template.yaml |
  kubectl apply --dry-run=server -f -`)).To(gomega.ContainSubstring("kubeadmcontrolplane.controlplane.cluster.x-k8s.io/sample created"))
}

func checkLeaseRelease(s story) {
	holder := func() (*string, error) {
		lease := &coordinationv1.Lease{}
		err := s.cluster.Home().Client.Get(s.ctx, client.ObjectKey{Namespace: lab.KeelsonNamespace, Name: observe.KeelsonLease}, lease)
		return lease.Spec.HolderIdentity, err
	}
	const scale = "kubectl scale -n keelson-system deployment/keelson-controller-manager --replicas="
	s.Expect(holder()).To(gomega.HaveValue(gomega.HavePrefix(s.keelsonPod().Name)))
	shell(s.t, s.cluster.Home(), scale+"0")
	s.Eventually(holder).Should(gomega.HaveValue(gomega.BeEmpty()))
	shell(s.t, s.cluster.Home(), scale+"1")
	s.awaitController("restarted")
}

const policyName = "nights"

func moveWhileHeld(s story, target *lab.Management) {
	policy := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: policyName}, Spec: v1alpha1.RolloutPolicySpec{
		Start:   v1alpha1.StartWithVersionChange,
		Removal: v1alpha1.Removal{StopAPIServer: true},
		Windows: []v1alpha1.Window{{Schedule: fmt.Sprintf("0 %d * * *", (time.Now().UTC().Hour()+12)%24), Duration: "1h"}},
	}}
	s.must(s.cluster.Home().Client.Create(s.ctx, policy))
	s.patch(func(kcp *controlplanev1.KubeadmControlPlane) {
		withVIP("held")(kcp)
		kcp.Spec.Rollout.After = metav1.Now()
	})
	before, machines := s.awaitBothHeld(), s.machineNames()

	shell(s.t, s.cluster.Home(), "clusterctl move --to-kubeconfig "+target.Kubeconfig)
	s.Expect(s.machines()).To(gomega.BeEmpty(), "Machines left in the source")
	s.cluster = target.Cluster(s.cluster.Namespace, s.cluster.Name)
	s.awaitController("moved")
	after := s.awaitBothHeld()

	s.Expect(conditions.GetMessage(after, v1alpha1.RolloutHeldCondition)).To(gomega.Equal(conditions.GetMessage(before, v1alpha1.RolloutHeldCondition)))
	for _, key := range []string{v1alpha1.AdmittedRevisionAnnotation, v1alpha1.PendingRevisionAnnotation} {
		s.Expect(after.Annotations).To(gomega.HaveKeyWithValue(key, before.Annotations[key]))
	}
	moved := &v1alpha1.RolloutPolicy{}
	s.must(target.Client.Get(s.ctx, client.ObjectKeyFromObject(policy), moved))
	s.Expect(moved.Spec).To(gomega.Equal(policy.Spec))
	s.Consistently(s.machineNames, 10*time.Second).Should(gomega.ConsistOf(machines))
	s.Expect(s.vipManifests()).To(gomega.HaveEach("second"))
	s.expectEtcdMatchesMachines()
	s.expectCleanLog("Starting Keelson")
}

// awaitBothHeld waits until a restart of every Machine, and a change, are held for a healthy control plane.
func (s story) awaitBothHeld() (kcp *controlplanev1.KubeadmControlPlane) {
	s.t.Helper()
	s.Eventually(func(g gomega.Gomega) {
		var err error
		kcp, err = s.cluster.KCP(s.ctx)
		g.Expect(err).NotTo(gomega.HaveOccurred())
		g.Expect(kcp.Status.ObservedGeneration).To(gomega.Equal(kcp.Generation))
		g.Expect(kcp.Status.ReadyReplicas).To(gomega.Equal(kcp.Spec.Replicas))
		g.Expect(conditions.GetReason(kcp, v1alpha1.RolloutHeldCondition)).To(gomega.Equal(v1alpha1.OutsideWindowReason))
		g.Expect(conditions.GetMessage(kcp, v1alpha1.RolloutHeldCondition)).
			To(gomega.MatchRegexp(`3 Machines must still be replaced .*rollout\.after.*, and revision \w+ is pending`))
	}).Should(gomega.Succeed())
	return kcp
}

func upgradeItself(s story) {
	home := s.cluster.Home()
	upgrade := fmt.Sprintf(`kubectl patch kcp %s --type=merge -p '{"spec":{"version":"%s"}}'`, s.cluster.Name, latest)
	_, err := home.Shell(s.ctx, upgrade)
	s.Expect(err).To(gomega.MatchError(gomega.And(
		gomega.ContainSubstring("spec.version"), gomega.ContainSubstring("--blocked-management-versions"), gomega.ContainSubstring(v1alpha1.AllowVersionAnnotation))))
	s.t.Log(err)

	old, firstPod, o := s.machineNames(), s.keelsonPod(), s.observe()
	s.Expect(old).To(gomega.ContainElement(firstPod.Spec.NodeName))
	restarted := s.watchManagers()
	shell(s.t, home, fmt.Sprintf(`
kubectl annotate kcp %s %s=%s
%s
kubectl patch rolloutpolicy %s --type=merge -p '{"spec":{"windows":null}}'`, s.cluster.Name, v1alpha1.AllowVersionAnnotation, minorOf(latest), upgrade, policyName))
	s.settle()

	history := o.finish()
	for _, event := range history.Events {
		s.t.Logf("%s %s %s", event.Time.Format(time.TimeOnly), event.Name, event.Change)
	}
	s.Expect(restarted()).To(gomega.BeEmpty(), "a manager that loses its Lease exits")
	s.expectReplacedOnce(history, old)
	s.Expect(history.Max).To(gomega.Equal(4), "most Machines at once")
	s.Expect(history.Min).To(gomega.Equal(3), "fewest Machines at once")
	s.Expect(history.Created).To(gomega.ContainElement(s.keelsonPod().Spec.NodeName))
	s.Expect(s.vipManifests()).To(gomega.HaveEach("held"))
	s.expectEtcdMatchesMachines()
	s.expectKubeletsAt(latest, 3)
	s.Eventually(home.Kubectl).WithArguments(s.ctx, "get", "-n", "kube-system", "daemonset/kube-proxy", "-o", "wide").Should(gomega.ContainSubstring(latest))
	s.expectCleanLog("Removing etcd member")
}

// watchManagers returns a function that names the providers' Pods whose container has exited since the call, after running
// for long enough to have lost a Lease. One that starts on a new node before kube-proxy does exits at once, with no Lease.
func (s story) watchManagers() func() []string {
	const renewDeadline = 10 * time.Second
	var mu sync.Mutex
	var restarted []string
	start := time.Now()
	pods := informers.NewSharedInformerFactoryWithOptions(s.workload(), 0,
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = clusterv1.ProviderNameLabel })).Core().V1().Pods().Informer()
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, after any) {
		mu.Lock()
		defer mu.Unlock()
		pod := after.(*corev1.Pod)
		for _, container := range pod.Status.ContainerStatuses {
			if last := container.LastTerminationState.Terminated; last != nil && last.FinishedAt.After(start) && last.FinishedAt.Sub(last.StartedAt.Time) >= renewDeadline {
				restarted = append(restarted, pod.Name+" at "+last.FinishedAt.Format(time.TimeOnly))
			}
		}
	}})
	s.must(err)
	go pods.RunWithContext(s.ctx)
	s.Eventually(pods.GetStore().ListKeys).Should(gomega.ContainElement(gomega.HavePrefix(lab.KeelsonNamespace)))
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Compact(slices.Clone(restarted))
	}
}
