package e2e

import (
	"errors"
	"net/http"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func TestRestore(t *testing.T) {
	const name = "restored"
	s, git := newOrdinaryCluster(t, name,
		rbacv1.PolicyRule{APIGroups: []string{v1alpha1.GroupVersion.Group}, Resources: []string{"etcdsnapshots", "etcdrestores"}, Verbs: []string{"create", "get", "list", "delete"}})
	store, front := s.withStoreBehindFront()
	var own, foreign v1alpha1.EtcdSnapshot

	s.chapter("a snapshot outlives its Cluster", func(s story) {
		other := newCluster(s.t, lab.ClusterSpec{Name: "other", Namespace: name})
		other.settle()
		foreign = other.takeSnapshot()
	})
	s.Expect(s.objectsOf(store, foreign)).To(gomega.HaveLen(3))
	beside := slices.Collect(store.ListObjectsIter(s.ctx, lab.Bucket, minio.ListObjectsOptions{Prefix: path.Dir(foreign.Status.Object) + "/"}))
	s.Expect(beside).To(gomega.ContainElement(gomega.HaveField("Key", gomega.And(gomega.HaveSuffix(".db.zst.age"), gomega.Not(gomega.Equal(foreign.Status.Object))))),
		"the deletion takes a last snapshot")
	container, seen := s.startWorkerPod(), s.watchConfigMaps()

	s.chapter("stock programs can restore a snapshot", func(s story) {
		s.writeConfigMap("before")
		own = s.takeSnapshot()
		s.expectStockToolsRestore(store, own, "/registry/configmaps/default/before")
	})
	s.chapter("a restore that cannot work touches no Machine", func(s story) { s.expectRefusals(store, own, foreign) })
	s.tellHarmlessRestores(store, front)

	s.chapter("two of three nodes die under a hold, and the third has every write", func(s story) {
		git.cluster.Annotations = map[string]string{v1alpha1.HoldAnnotation: "until Saturday"}
		git.commit(s)
		old := s.machineNames()
		s.must(s.cluster.MoveEtcdLeader(s.ctx, old[2]))
		s.writeConfigMap("acknowledged")
		s.must(errors.Join(s.node(old[0]).Kill(), s.node(old[1]).Kill()))

		restore := s.askForRestore(v1alpha1.EtcdRestoreSpec{Latest: true})
		s.logTimeToAnswer(restore, "acknowledged")
		status := s.awaitRestore(restore, v1alpha1.RestoreCompleted)
		s.Expect(status.Source).To(gomega.MatchRegexp("the etcd member at .*, whose data is saved as snapshot .*-survivor"))
		s.Expect(s.machineNames()).NotTo(gomega.ContainElement(gomega.BeElementOf(old)))
		s.expectOrdinary(previous, 4)
		s.expectStillOrdinary()
		s.Expect(s.workerContainer()).To(gomega.Equal(container))
	})

	s.chapter("all die where no host is spare, the download is slow, and a worker is newer than the snapshot", func(s story) {
		s.must(s.workload().AppsV1().DaemonSets(metav1.NamespaceSystem).Delete(s.ctx, "kube-proxy", metav1.DeleteOptions{}))
		s.writeConfigMap("kept")
		own, settings := s.takeSnapshot(), s.ownersSettings()
		newer := s.addWorker(git)
		s.writeConfigMap("lost")
		s.Eventually(seen).Should(gomega.ContainElement("lost"))
		old := s.machineNames()
		for _, machine := range old {
			s.must(s.node(machine).Kill())
		}
		s.cluster.LimitHosts(len(old))
		front.AdmitNodes(func(r *http.Request) bool {
			if strings.HasSuffix(r.URL.Path, ".db.zst.age") {
				// This is the fault itself, and no wait for a condition.
				time.Sleep(2 * time.Minute)
			}
			return true
		})

		restore := s.askForRestore(v1alpha1.EtcdRestoreSpec{Snapshot: own.Name, GiveUp: old[:1]})
		s.awaitProgress(restore, "to fetch and check the data")
		s.Eventually(s.machineNames).Should(gomega.ConsistOf(old[1], old[2], restore.Status.Machine))
		first := s.node(restore.Status.Machine)
		s.cluster.LimitHosts(0)
		s.must(env.RestartController(s.ctx))

		status := s.awaitRestore(restore, v1alpha1.RestoreCompleted)
		s.Expect(s.ownersSettings()).To(gomega.Equal(settings))
		s.Eventually(seen).Should(gomega.And(gomega.ContainElement("kept"), gomega.Not(gomega.ContainElement("lost"))))
		s.Expect(status.Workers).To(gomega.ConsistOf(gomega.HavePrefix("Restart the kubelet of Machine " + newer)))
		s.Expect(s.machine(newer).DeletionTimestamp).To(gomega.BeNil())
		s.must(s.node(newer).StopKubelet())
		s.must(s.node(newer).StartKubelet())
		s.Eventually(s.cluster.Workers).WithContext(s.ctx).Should(gomega.And(gomega.HaveLen(2),
			gomega.HaveEach(gomega.HaveField("Annotations", gomega.Not(gomega.HaveKey(clusterv1.MachineSkipRemediationAnnotation))))))
		s.expectOrdinary(previous, 5)
		s.Expect(s.workerContainer()).To(gomega.Equal(container))
		log, err := os.ReadFile(env.LogFile(string(lab.Keelson)))
		s.Expect(string(log)+restoreLog(first.LogDir), err).NotTo(gomega.MatchRegexp("X-Amz-Signature|AGE-SECRET-KEY"))
	})

	s.chapter("upstream takes the restored cluster over, and replaces nothing", story.expectUpstreamReplacesNothing)
}

func (s story) expectUpstreamReplacesNothing() {
	names := s.machineNames()
	s.must(env.SwapController(s.ctx, lab.Upstream))
	defer func() { s.must(env.SwapController(s.ctx, lab.Keelson)) }()
	// Upstream drops this annotation in its first pass.
	s.Eventually(s.machines).Should(gomega.HaveEach(gomega.HaveField("Annotations", gomega.Not(gomega.HaveKey(v1alpha1.RevisionAnnotation)))))
	s.Consistently(s.machines, 20*time.Second).Should(gomega.HaveEach(gomega.Satisfy(func(m clusterv1.Machine) bool {
		return slices.Contains(names, m.Name) && conditions.IsTrue(&m, clusterv1.MachineUpToDateCondition)
	})))
}

// tellHarmlessRestores has the restores that stage a Machine beside the live cluster, and must then leave that as it was.
func (s story) tellHarmlessRestores(store *lab.Store, front *lab.StoreFront) {
	machines, nodes := s.machineNames(), len(s.nodes())
	harmless := func(name string, tell func(story)) {
		s.chapter(name, func(s story) {
			tell(s)
			front.AdmitNodes(func(*http.Request) bool { return true })
			s.Eventually(s.machineNames).Should(gomega.Equal(machines))
			s.settle()
			s.Expect(s.nodes()).To(gomega.HaveLen(nodes))
		})
	}
	name := s.cluster.Name
	harmless("a rehearsal fails no write", func(s story) {
		writer, err := s.cluster.StartWriter(s.ctx)
		s.must(err)
		s.Expect(s.keelson(0, "restore", name, "--latest", "--rehearse")).To(gomega.MatchRegexp("members of etcd, which have a leader.*The data is that of snapshot"))
		s.Eventually(s.machineNames).Should(gomega.Equal(machines))
		report, err := writer.Stop(s.ctx)
		s.Expect(report, err).To(gomega.HaveField("Failed", gomega.BeEmpty()))
		s.t.Log(report)
	})
	harmless("a broken load balancer is no lost quorum", func(s story) {
		s.cluster.SetBalancerBroken(true)
		defer s.cluster.SetBalancerBroken(false)
		s.Expect(s.keelson(2, "restore", name, "--latest", "--confirm="+name)).To(gomega.MatchRegexp("Refused: The etcd member at .* names a leader.*load balancer"))
	})
	harmless("a firewall is no lost quorum", func(s story) {
		var members []netip.Addr
		for _, machine := range machines {
			members = append(members, s.node(machine).Address)
		}
		for _, machine := range machines {
			s.must(s.node(machine).HideEtcd(s.ctx, members...))
			defer func() { s.must(s.node(machine).ShowEtcd(s.ctx)) }()
		}
		s.cluster.SetBalancerBroken(true)
		defer s.cluster.SetBalancerBroken(false)
		s.Expect(s.keelson(2, "restore", name, "--latest", "--confirm="+name)).To(gomega.MatchRegexp("Refused: No member of etcd answers.*firewall"))
	})
	harmless("only the manager reaches the store", func(s story) {
		front.AdmitNodes(func(*http.Request) bool { return false })
		restore := s.askForRestore(v1alpha1.EtcdRestoreSpec{Snapshot: s.takeSnapshot().Name, Force: true})
		s.awaitProgress(restore, "to report through the store")
		logs := s.node(restore.Status.Machine).LogDir
		s.Eventually(func() string { return restoreLog(logs) }).Should(gomega.ContainSubstring("fetching the snapshot"))
		s.backdateHost(restore.Status.Machine)
		s.Expect(s.awaitRestore(restore, v1alpha1.RestoreFailed).Message).To(gomega.ContainSubstring("which it must be able to reach"))
	})
	harmless("the snapshot is deleted after the checks", func(s story) {
		doomed := s.takeSnapshot()
		front.AdmitNodes(func(*http.Request) bool {
			return store.RemoveObject(s.ctx, lab.Bucket, doomed.Status.Object, minio.RemoveObjectOptions{}) == nil
		})
		restore := s.askForRestore(v1alpha1.EtcdRestoreSpec{Snapshot: doomed.Name, Force: true})
		s.Expect(s.awaitRestore(restore, v1alpha1.RestoreFailed).Message).To(gomega.ContainSubstring("the store no longer has it"))
	})
	harmless("the policy is deleted after the checks", func(s story) {
		front.AdmitNodes(func(*http.Request) bool { return false })
		restore := s.askForRestore(v1alpha1.EtcdRestoreSpec{Snapshot: s.takeSnapshot().Name, Force: true})
		s.awaitProgress(restore, "to report through the store")
		policy := &v1alpha1.EtcdPolicy{}
		s.must(env.Client.Get(s.ctx, client.ObjectKey{Name: "etcd"}, policy))
		s.must(env.Client.Delete(s.ctx, policy))
		front.AdmitNodes(func(*http.Request) bool { return true })
		logs := s.node(restore.Status.Machine).LogDir
		s.Eventually(func() string { return restoreLog(logs) }).Should(gomega.ContainSubstring("waits for the word"))
		s.backdateHost(restore.Status.Machine)
		s.Expect(s.awaitRestore(restore, v1alpha1.RestoreFailed).Message).To(gomega.ContainSubstring("the EtcdPolicy, its Secrets or its store are gone"))
		s.must(env.Client.Create(s.ctx, &v1alpha1.EtcdPolicy{ObjectMeta: metav1.ObjectMeta{Name: policy.Name}, Spec: policy.Spec}))
	})
	harmless("a request is deleted while it is staged, and Git brings it back", func(s story) {
		restore := s.askForRestore(v1alpha1.EtcdRestoreSpec{Latest: true, Force: true})
		s.awaitProgress(restore, "to report through the store")
		s.must(s.user.Client.Delete(s.ctx, restore))
		again := &v1alpha1.EtcdRestore{ObjectMeta: metav1.ObjectMeta{Namespace: restore.Namespace, Name: restore.Name}, Spec: restore.Spec}
		s.must(s.user.Client.Create(s.ctx, again))
		s.Expect(s.awaitRestore(again, v1alpha1.RestoreRefused).Message).To(gomega.ContainSubstring("give it another name"))
	})
}

// TestAClusterReturns begins with the release's manager, and ends on a management cluster that has never heard of the cluster.
func TestAClusterReturns(t *testing.T) {
	const name = "returning"
	spec := lab.ClusterSpec{Name: name, Namespace: name, Images: []string{env.NodeHelperArchive()}}
	s := newCluster(t, spec)
	s.withStore(func(*v1alpha1.EtcdPolicySpec) {})
	s.settle()

	s.chapter("from a snapshot that the release stored, on another machine template", func(s story) {
		s.writeConfigMap("released")
		s.must(env.SwapController(s.ctx, lab.Released))
		snapshot := s.takeSnapshot()
		s.must(env.SwapController(s.ctx, lab.Keelson))
		// Without its pin the cluster would move to a second directory, and --latest would be refused below.
		s.Eventually(func() error {
			return env.Client.Get(s.ctx, client.ObjectKey{Namespace: name, Name: name + "-snapshot-identity"}, &corev1.Secret{})
		}).Should(gomega.Succeed())
		s.must(s.cluster.PowerOff())
		s.must(env.Client.Create(s.ctx, env.NewMachineTemplate(name, "new-image")))

		restore := s.askForRestore(v1alpha1.EtcdRestoreSpec{Snapshot: snapshot.Name, MachineTemplate: "new-image"})
		s.logTimeToAnswer(restore, "released")
		s.awaitRestore(restore, v1alpha1.RestoreCompleted)
		s.awaitCondition(v1alpha1.RolloutHeldCondition, "the spec may be what broke the cluster")
		names := s.machineNames()
		s.patch(func(kcp *controlplanev1.KubeadmControlPlane) {
			kcp.Spec.MachineTemplate.Spec.InfrastructureRef.Name = "new-image"
		})
		s.settle()
		s.Expect(s.machineNames()).To(gomega.Equal(names))
	})
	var inherited v1alpha1.EtcdSnapshot
	s.chapter("from Git, the bucket and the age key alone", func(s story) {
		s.writeConfigMap("precious")
		inherited = s.takeSnapshot()
		s.must(s.cluster.Forget(s.ctx))
		s.must(env.RestartController(s.ctx))
		_, err := env.CreateCluster(s.ctx, spec)
		s.must(err)
		s.Eventually(func() string { return s.keelson(0, "status", name) }).WithPolling(2 * time.Second).Should(gomega.ContainSubstring("kubectl keelson restore"))
		s.Expect(s.machines()).To(gomega.BeEmpty())

		s.Expect(s.keelson(0, "restore", name, "--latest", "--confirm="+name)).To(gomega.ContainSubstring("The data is that of snapshot"))
		s.Eventually(s.watchConfigMaps()).Should(gomega.ContainElements("released", "precious"))
	})
	s.chapter("it writes to a directory of its own, and can still go back to its origin", func(s story) {
		s.writeConfigMap("since")
		s.Expect(path.Dir(s.takeSnapshot().Status.Object)).NotTo(gomega.Equal(path.Dir(inherited.Status.Object)))
		s.keelson(0, "restore", name, "--snapshot="+inherited.Name, "--confirm="+name, "--force")
		s.Eventually(s.watchConfigMaps()).Should(gomega.And(gomega.ContainElement("precious"), gomega.Not(gomega.ContainElement("since"))))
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
