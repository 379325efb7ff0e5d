package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/guest"
)

// withStoreBehindFront is withStore, with a network between the store and the nodes that a test can spoil.
func (s story) withStoreBehindFront() (*lab.Store, *lab.StoreFront) {
	s.t.Helper()
	store := s.startStore()
	front, err := store.StartFront()
	s.must(err)
	s.t.Cleanup(front.Close)
	policy := store.NewPolicy("etcd")
	policy.Spec.Snapshots.Store.Endpoint = front.URL
	s.applyPolicy(policy)
	return store, front
}

func (s story) askForRestore(spec v1alpha1.EtcdRestoreSpec) *v1alpha1.EtcdRestore {
	s.t.Helper()
	spec.ClusterName = s.cluster.Name
	restore := &v1alpha1.EtcdRestore{ObjectMeta: metav1.ObjectMeta{Namespace: s.cluster.Namespace, GenerateName: "restore-"}, Spec: spec}
	s.must(s.user.Client.Create(s.ctx, restore))
	return restore
}

func (s story) awaitProgress(restore *v1alpha1.EtcdRestore, inMessage string) {
	s.t.Helper()
	s.Eventually(func() (string, error) {
		err := env.Client.Get(s.ctx, client.ObjectKeyFromObject(restore), restore)
		s.Expect(restore.Status.Phase.Final()).To(gomega.BeFalse(), restore.Status.Message)
		return restore.Status.Message, err
	}).Should(gomega.ContainSubstring(inMessage))
}

// logTimeToAnswer logs how a restore gets on, until the cluster serves a ConfigMap again.
func (s story) logTimeToAnswer(restore *v1alpha1.EtcdRestore, configMap string) {
	s.t.Helper()
	asked, told := time.Now(), ""
	s.Eventually(func() error {
		s.must(env.Client.Get(s.ctx, client.ObjectKeyFromObject(restore), restore))
		status := restore.Status
		if status.Message != told {
			told = status.Message
			s.t.Logf("%s: %s: %s", time.Since(asked).Round(time.Second), status.Phase, told)
		}
		s.Expect(status.Phase).NotTo(gomega.BeElementOf(v1alpha1.RestoreRefused, v1alpha1.RestoreFailed), told)
		if !slices.Contains([]v1alpha1.RestorePhase{v1alpha1.RestoreRestoring, v1alpha1.RestoreRebuilding}, status.Phase) {
			return errors.New(told)
		}
		ctx, cancel := context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		_, err := s.workload().CoreV1().ConfigMaps(metav1.NamespaceDefault).Get(ctx, configMap, metav1.GetOptions{})
		return err
	}).Should(gomega.Succeed())
	s.t.Logf("the API answered %s after the request", time.Since(asked).Round(time.Second))
}

// backdateHost spares a test the ten minutes that a host gets to boot. They also count from the end of the control plane's last pause.
func (s story) backdateHost(name string) {
	s.t.Helper()
	backdate := func(object client.Object, all []metav1.Condition) error {
		for i := range all {
			all[i].LastTransitionTime = metav1.NewTime(time.Now().Add(-time.Hour))
		}
		return env.Client.Status().Update(s.ctx, object)
	}
	s.Eventually(func() error {
		machine := s.machine(name)
		kcp, err := s.cluster.KCP(s.ctx)
		s.must(err)
		return errors.Join(backdate(machine, machine.Status.Conditions), backdate(kcp, kcp.Status.Conditions))
	}).Should(gomega.Succeed())
}

// addWorker returns the name of one more worker, once that has a Node.
func (s story) addWorker(git checkout) string {
	s.t.Helper()
	before, err := s.cluster.Workers(s.ctx)
	s.must(err)
	*git.cluster.Spec.Topology.Workers.MachineDeployments[0].Replicas++
	git.commit(s)
	var workers []clusterv1.Machine
	s.Eventually(func() (_ []clusterv1.Machine, err error) {
		workers, err = s.cluster.Workers(s.ctx)
		workers = slices.DeleteFunc(workers, func(m clusterv1.Machine) bool { return slices.Contains(lab.Names(before), m.Name) })
		return workers, err
	}).Should(gomega.ConsistOf(gomega.Satisfy(func(m clusterv1.Machine) bool {
		return conditions.IsTrue(&m, clusterv1.MachineHealthCheckSucceededCondition)
	})))
	return workers[0].Name
}

// ownersSettings returns the version of each object that kubeadm init would write over, bring back or be stopped by.
func (s story) ownersSettings() map[string]string {
	s.t.Helper()
	versions := map[string]string{}
	for _, path := range []string{
		"/api/v1/namespaces/kube-system/configmaps/kubelet-config",
		"/api/v1/namespaces/kube-system/configmaps/kubeadm-config",
		"/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy",
		"/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/policy",
	} {
		var object metav1.PartialObjectMetadata
		text, err := s.workload().CoreV1().RESTClient().Get().AbsPath(path).DoRaw(s.ctx)
		s.must(errors.Join(client.IgnoreNotFound(err), json.Unmarshal(text, &object)))
		versions[path] = object.ResourceVersion
	}
	return versions
}

func (s story) awaitRestore(restore *v1alpha1.EtcdRestore, phase v1alpha1.RestorePhase) v1alpha1.EtcdRestoreStatus {
	s.t.Helper()
	s.Eventually(func() (bool, error) {
		err := s.cluster.Home().Client.Get(s.ctx, client.ObjectKeyFromObject(restore), restore)
		return restore.Status.Phase.Final(), err
	}).WithTimeout(12*time.Minute).Should(gomega.BeTrue(), func() string { return restore.Status.Message })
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
	survivor, err := s.workload().CoreV1().Pods(metav1.NamespaceDefault).Get(s.ctx, "survivor", metav1.GetOptions{})
	if s.must(err); survivor.Spec.NodeName == "" {
		return ""
	}
	answer, err := s.workload().CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes", survivor.Spec.NodeName, "proxy/pods").DoRaw(s.ctx)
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
