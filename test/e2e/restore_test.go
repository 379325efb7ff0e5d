package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/guest"
)

func TestRestore(t *testing.T) {
	const name = "restored"
	s, git := newClassCluster(t, name, lab.ClusterSpec{Images: []string{env.NodeHelperArchive()}}, lab.TopologySpec{Version: previous, Replicas: 3, Workers: 1},
		rbacv1.PolicyRule{APIGroups: []string{v1alpha1.GroupVersion.Group}, Resources: []string{"etcdsnapshots", "etcdrestores"}, Verbs: []string{"create", "get", "list"}})
	store := s.withStore(func(*v1alpha1.EtcdPolicySpec) {})
	git.commit(s)
	s.deleteAtEnd()
	var own, foreign v1alpha1.EtcdSnapshot

	s.chapter("a snapshot outlives its Cluster", func(s story) {
		other := newCluster(s.t, lab.ClusterSpec{Name: "other", Namespace: name})
		other.settle()
		foreign = other.takeSnapshot()
	})
	s.Expect(s.objectsOf(store, foreign)).To(gomega.HaveLen(3))
	s.settle()
	s.awaitOneWorkerAt(previous)
	container, seen := s.startWorkerPod(), s.watchConfigMaps()

	s.chapter("stock programs can restore a snapshot", func(s story) {
		s.writeConfigMap("before")
		own = s.takeSnapshot()
		s.expectStockToolsRestore(store, own, "/registry/configmaps/default/before")
	})
	s.chapter("a restore that cannot work touches no Machine", func(s story) { s.expectRefusals(store, own, foreign) })

	s.chapter("two of three nodes die, under a hold", func(s story) {
		git.cluster.Annotations = map[string]string{v1alpha1.HoldAnnotation: "until Saturday"}
		git.commit(s)
		writer, err := s.cluster.StartWriter(s.ctx)
		s.must(err)
		s.writeConfigMap("saved")
		s.Eventually(seen).Should(gomega.ContainElement(gomega.HavePrefix("write-")))
		written := seen()
		own = s.takeSnapshot()
		s.Expect(writer.Stop(s.ctx)).To(gomega.HaveField("Failed", gomega.BeEmpty()))
		s.writeConfigMap("lost")
		s.Eventually(seen).Should(gomega.ContainElement("lost"))

		old := s.machineNames()
		s.must(s.node(old[0]).Kill())
		s.must(s.node(old[1]).Kill())
		s.Expect(s.keelson(0, "restore", name, "--snapshot="+own.Name, "--confirm="+name)).To(gomega.MatchRegexp("Destroys.*Restoring: .*Rebuilding: .*every Machine is an ordinary one"))
		s.Expect(s.machineNames()).NotTo(gomega.ContainElement(gomega.BeElementOf(old)))
		s.expectOrdinary(previous, 4)
		s.Eventually(seen).Should(gomega.And(gomega.ContainElements(written), gomega.Not(gomega.ContainElement("lost"))))
		s.Expect(s.workerContainer()).To(gomega.Equal(container))
	})

	s.chapter("then all die, and the store fails during the boot", func(s story) {
		s.writeConfigMap("lost-again")
		s.Eventually(seen).Should(gomega.ContainElement("lost-again"))
		for _, machine := range s.machineNames() {
			s.must(s.node(machine).Kill())
		}
		restore := &v1alpha1.EtcdRestore{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "again"}, Spec: v1alpha1.EtcdRestoreSpec{ClusterName: name, Snapshot: own.Name}}
		s.must(s.user.Client.Create(s.ctx, restore))
		s.Eventually(s.machines).WithPolling(100 * time.Millisecond).Should(gomega.ConsistOf(gomega.HaveField("Annotations", gomega.HaveKey(v1alpha1.RestoredFromAnnotation))))
		s.must(store.Stop())
		s.must(env.RestartController(s.ctx))
		first := s.node(s.machineNames()[0])
		s.Eventually(func() string { return restoreLog(first.LogDir) }).Should(gomega.ContainSubstring("fetching the snapshot"))
		s.Consistently(func() error {
			_, err := s.cluster.Etcd(s.ctx)
			return err
		}, 10*time.Second).ShouldNot(gomega.Succeed())
		s.must(store.Start(s.ctx))

		s.awaitRestore(restore, v1alpha1.RestoreCompleted)
		s.expectOrdinary(previous, 4)
		s.Eventually(seen).Should(gomega.And(gomega.ContainElement("saved"), gomega.Not(gomega.ContainElement("lost-again"))))
		s.Expect(s.workerContainer()).To(gomega.Equal(container))
		log, err := os.ReadFile(env.LogFile(string(lab.Keelson)))
		s.must(err)
		s.Expect(string(log) + restoreLog(first.LogDir)).NotTo(gomega.MatchRegexp("X-Amz-Signature|AGE-SECRET-KEY"))
	})

	s.chapter("upstream takes the restored cluster over, and replaces nothing", func(s story) {
		names := s.machineNames()
		s.must(env.SwapController(s.ctx, lab.Upstream))
		defer func() { s.must(env.SwapController(s.ctx, lab.Keelson)) }()
		// Upstream drops this annotation in its first pass.
		s.Eventually(s.machines).Should(gomega.HaveEach(gomega.HaveField("Annotations", gomega.Not(gomega.HaveKey(v1alpha1.RevisionAnnotation)))))
		s.Consistently(s.machines, 20*time.Second).Should(gomega.HaveEach(gomega.Satisfy(func(m clusterv1.Machine) bool {
			return slices.Contains(names, m.Name) && conditions.IsTrue(&m, clusterv1.MachineUpToDateCondition)
		})))
	})
}

// TestUpgradeIsUndone goes back from etcd 3.6 to 3.5, too.
func TestUpgradeIsUndone(t *testing.T) {
	s := newCluster(t, lab.ClusterSpec{Name: "undone", Version: lab.OldVersion, Images: []string{env.NodeHelperArchive()}})
	store := s.withStore(func(spec *v1alpha1.EtcdPolicySpec) {
		spec.Snapshots.BeforeUpgrade, spec.Snapshots.Keep.Last = true, 1
	})
	s.settle()
	s.writeConfigMap("before")
	var before v1alpha1.EtcdSnapshot

	s.chapter("the upgrade waits for its snapshot", func(s story) {
		s.must(store.Stop())
		s.patch(func(kcp *controlplanev1.KubeadmControlPlane) { kcp.Spec.Version = lab.NewVersion })
		s.awaitCondition(v1alpha1.RolloutHeldCondition, "waits for a snapshot of etcd; the last try failed")
		s.Expect(s.machines()).To(gomega.HaveLen(1))
		s.must(store.Start(s.ctx))
		s.settle()
		s.expectKubeletsAt(lab.NewVersion, 1)
		all := s.snapshots()
		before = all[slices.IndexFunc(all, func(s v1alpha1.EtcdSnapshot) bool { return s.Status.Phase == v1alpha1.SnapshotReady })]
		s.Expect(before.Status.KubernetesVersion).To(gomega.Equal(lab.OldVersion))
		s.Expect(string(s.download(store, strings.TrimSuffix(before.Status.Object, ".db.zst.age")+".json"))).To(gomega.ContainSubstring(`"etcdVersion": "3.5.`))
	})
	s.chapter("retention keeps that one and the newest, and the bucket is the catalogue", func(s story) {
		// Retention spares a snapshot that a person asks for, so the first is asked for as the schedule does.
		first := s.takeScheduledSnapshot()
		second := s.takeSnapshot()
		s.Eventually(func() []string { return s.objectsOf(store, first) }).Should(gomega.BeEmpty())
		s.must(env.Client.Delete(s.ctx, &before))
		s.Eventually(func() string { return s.keelson(0, "snapshots", s.cluster.Name) }).WithPolling(2 * time.Second).Should(gomega.And(
			gomega.MatchRegexp(second.Name+".* Ready .*"+before.Name+` \S+ `+lab.OldVersion+` \S+ MiB Ready`), gomega.Not(gomega.ContainSubstring(first.Name))))
	})
	s.chapter("a restore by force saves the cluster first, and holds the spec", func(s story) {
		s.writeConfigMap("lost")
		s.keelson(0, "restore", s.cluster.Name, "--snapshot="+before.Name, "--confirm="+s.cluster.Name, "--force")
		s.Expect(s.snapshots()).To(gomega.ContainElement(gomega.HaveField("Annotations", gomega.HaveKeyWithValue(v1alpha1.TakenForAnnotation, gomega.HavePrefix("restore")))))
		s.awaitCondition(v1alpha1.RolloutHeldCondition, "the spec may be what broke the cluster")
		s.expectKubeletsAt(lab.OldVersion, 1)
		s.Eventually(s.watchConfigMaps()).Should(gomega.And(gomega.ContainElement("before"), gomega.Not(gomega.ContainElement("lost"))))
	})
	s.chapter("the upgrade runs again once a person lets it go", func(s story) {
		s.keelson(0, "resume", s.cluster.Name)
		s.expectOrdinary(lab.NewVersion, 1)
	})
}

func (s story) awaitRestore(restore *v1alpha1.EtcdRestore, phase v1alpha1.RestorePhase) v1alpha1.EtcdRestoreStatus {
	s.t.Helper()
	s.Eventually(func() (bool, error) {
		err := s.cluster.Home().Client.Get(s.ctx, client.ObjectKeyFromObject(restore), restore)
		return restore.Status.Phase.Final(), err
	}).WithTimeout(8*time.Minute).Should(gomega.BeTrue(), func() string { return restore.Status.Message })
	s.Expect(restore.Status.Phase).To(gomega.Equal(phase), restore.Status.Message)
	return restore.Status
}

// expectOrdinary checks that nothing tells the control plane from one that was never restored.
func (s story) expectOrdinary(version string, nodes int) {
	s.t.Helper()
	s.settle()
	s.Expect(s.machines()).NotTo(gomega.ContainElement(gomega.HaveField("Annotations", gomega.HaveKey(v1alpha1.RestoredFromAnnotation))))
	s.expectEtcdMatchesMachines()
	s.expectKubeletsAt(version, nodes)
}

// restoreLog returns what keelson-node has printed on a node.
func restoreLog(nodeLogs string) string {
	files, _ := filepath.Glob(filepath.Join(nodeLogs, "pods", "*", "keelson-restore", "*.log"))
	var all []byte
	for _, file := range files {
		text, _ := os.ReadFile(file)
		all = append(all, text...)
	}
	return string(all)
}

func (s story) workload() *kubernetes.Clientset {
	s.t.Helper()
	config, err := s.cluster.WorkloadRESTConfig(s.ctx)
	s.must(err)
	return kubernetes.NewForConfigOrDie(config)
}

func (s story) writeConfigMap(name string) {
	s.t.Helper()
	_, err := s.workload().CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(s.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	s.must(err)
}

// watchConfigMaps starts an informer, as any controller in the cluster has. The function returns the names in its cache.
func (s story) watchConfigMaps() func() []string {
	informer := informers.NewSharedInformerFactoryWithOptions(s.workload(), 0, informers.WithNamespace(metav1.NamespaceDefault)).Core().V1().ConfigMaps().Informer()
	go informer.RunWithContext(s.ctx)
	return func() (names []string) {
		for _, key := range informer.GetStore().ListKeys() {
			names = append(names, strings.TrimPrefix(key, metav1.NamespaceDefault+"/"))
		}
		return names
	}
}

func (s story) startWorkerPod() (container string) {
	s.t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "survivor"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "pause", Image: guest.ToolsImage}}}}
	_, err := s.workload().CoreV1().Pods(metav1.NamespaceDefault).Create(s.ctx, pod, metav1.CreateOptions{})
	s.must(err)
	s.Eventually(s.workerContainer).ShouldNot(gomega.BeEmpty())
	return s.workerContainer()
}

// workerContainer asks the worker's kubelet for the id of the Pod's running container, since a restored API only repeats the snapshot.
func (s story) workerContainer() string {
	s.t.Helper()
	workers, err := s.cluster.Workers(s.ctx)
	s.must(err)
	answer, err := s.workload().CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes", workers[0].Status.NodeRef.Name, "proxy/pods").DoRaw(s.ctx)
	s.must(err)
	var pods corev1.PodList
	s.must(json.Unmarshal(answer, &pods))
	for _, pod := range pods.Items {
		if statuses := pod.Status.ContainerStatuses; pod.Name == "survivor" && len(statuses) == 1 && statuses[0].State.Running != nil {
			return statuses[0].ContainerID
		}
	}
	return ""
}
