package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/onsi/gomega"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/guest"
	"github.com/keelson/keelson/test/lab/pki"
)

const (
	ownFiles = "/etc/kubernetes/own"
	// ownMaxPods is what the owner writes into kubelet-config, and ownPatchLabel what a kubeadm patch puts on each scheduler.
	ownMaxPods    = 77
	ownPatchLabel = "example.com/patched"
	// hostLabel is given its value by cloud-init's Jinja.
	hostLabel = "example.com/host"

	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
rules: [{level: Metadata, verbs: [create], resources: [{resources: [secrets]}]}]
`
	labKey     = "{name: lab, secret: b25seSBmb3IgdGhlIGxhYiwgYW5kIG5vIHNlY3JldCE=}"
	encryption = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers: [{secretbox: {keys: [` + labKey + `]}}]
`
	addedPod = `apiVersion: v1
kind: Pod
metadata: {name: added, namespace: kube-system}
spec:
  hostNetwork: true
  containers: [{name: added, image: "` + guest.ToolsImage + `", imagePullPolicy: Never, command: [%s]}]
`
)

// staticPod returns the manifest of one more static Pod, as kube-vip's would be. With no command, it sleeps.
func staticPod(command string) bootstrapv1.File {
	return bootstrapv1.File{Path: "/etc/kubernetes/manifests/added.yaml", Content: fmt.Sprintf(addedPod, command)}
}

// newOrdinaryCluster returns a settled cluster as users have them: a tenant's, from a ClusterClass, with a worker, add-ons and a policy engine.
func newOrdinaryCluster(t *testing.T, name string, rights ...rbacv1.PolicyRule) (story, checkout) {
	t.Helper()
	nodes := lab.ClusterSpec{KubeProxy: true, EtcdTag: upgradableEtcd, Images: []string{env.NodeHelperArchive()}}
	s, git := newClassCluster(t, name, nodes, lab.TopologySpec{Version: previous, Replicas: 3, Workers: 1}, rights...)
	makeOrdinary(&git.class.ControlPlane.Spec.Template.Spec.KubeadmConfigSpec)
	git.class.ClusterClass.Spec.Workers.MachineDeployments[0].HealthCheck.Checks.UnhealthyNodeConditions = []clusterv1.UnhealthyNodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, TimeoutSeconds: new(int32(300))},
	}
	git.commit(s)
	s.deleteAtEnd()
	s.settle()
	s.awaitOneWorkerAt(previous)
	s.editKubeletConfig()
	s.installPolicyEngine()
	return s, git
}

func makeOrdinary(config *bootstrapv1.KubeadmConfigSpec) {
	config.Files = []bootstrapv1.File{
		staticPod(""),
		{Path: ownFiles + "/audit.yaml", Content: auditPolicy},
		{Path: ownFiles + "/encryption.yaml", Encoding: bootstrapv1.Base64, Content: base64.StdEncoding.EncodeToString([]byte(encryption))},
		{Path: guest.QuickProbesDir + "/kube-scheduler1.yaml", Content: "metadata: {labels: {" + ownPatchLabel + ": 'true'}}"},
	}
	server := &config.ClusterConfiguration.APIServer
	server.ExtraVolumes = []bootstrapv1.HostPathMount{{Name: "own", HostPath: ownFiles, MountPath: ownFiles, ReadOnly: new(true)}}
	server.ExtraArgs = append(server.ExtraArgs, lab.Arg("encryption-provider-config", ownFiles+"/encryption.yaml"),
		lab.Arg("audit-policy-file", ownFiles+"/audit.yaml"), lab.Arg("audit-log-path", "-"))
	byHost := []bootstrapv1.Arg{lab.Arg("node-labels", hostLabel+"={{ local_hostname }}")}
	config.InitConfiguration.NodeRegistration.KubeletExtraArgs, config.JoinConfiguration.NodeRegistration.KubeletExtraArgs = byHost, byHost
}

func (s story) editKubeletConfig() {
	s.t.Helper()
	configMaps := s.workload().CoreV1().ConfigMaps(metav1.NamespaceSystem)
	config, err := configMaps.Get(s.ctx, "kubelet-config", metav1.GetOptions{})
	s.must(err)
	config.Data["kubelet"] += fmt.Sprintf("maxPods: %d\n", ownMaxPods)
	_, err = configMaps.Update(s.ctx, config, metav1.UpdateOptions{})
	s.must(err)
}

// policyEngine fails closed on every change of RBAC, but for the API server's own. It runs on the worker, behind a Service.
const policyEngine = `
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {name: policy}
data: {tls.crt: %[1]s, tls.key: %[2]s}
---
apiVersion: v1
kind: Service
metadata: {name: policy}
spec: {selector: {app: policy}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: policy}
spec:
  selector: {matchLabels: {app: policy}}
  template:
    metadata: {labels: {app: policy}}
    spec:
      hostNetwork: true
      terminationGracePeriodSeconds: 1
      volumes: [{name: tls, secret: {secretName: policy}}]
      containers:
      - {name: policy, image: "%[3]s", imagePullPolicy: Never, command: ["%[4]s", /tls], volumeMounts: [{name: tls, mountPath: /tls}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy}
webhooks:
- name: policy.example.com
  failurePolicy: Fail
  sideEffects: None
  timeoutSeconds: 3
  admissionReviewVersions: [v1]
  clientConfig: {caBundle: %[1]s, service: {namespace: default, name: policy}}
  objectSelector: {matchExpressions: [{key: kubernetes.io/bootstrapping, operator: DoesNotExist}]}
  rules: [{apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: ["*"]}]
`

func (s story) installPolicyEngine() {
	s.t.Helper()
	pair, err := pki.SelfSigned("policy.default.svc")
	s.must(err)
	kubeconfig, err := s.cluster.WorkloadKubeconfig(s.ctx)
	s.must(err)
	encode := base64.StdEncoding.EncodeToString
	apply := env.KubectlCommand(s.ctx, "--kubeconfig="+kubeconfig, "--namespace=default", "apply", "-f", "-")
	apply.Stdin = strings.NewReader(fmt.Sprintf(policyEngine, encode(pair.Cert), encode(pair.Key), guest.ToolsImage, guest.ContainerBinDir+"/"+guest.PolicyEngine))
	out, err := apply.CombinedOutput()
	s.Expect(err).NotTo(gomega.HaveOccurred(), "kubectl apply: %s", out)
	s.awaitPolicyEngine()
}

func (s story) awaitPolicyEngine() {
	s.t.Helper()
	forbidden := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "forbidden", Labels: map[string]string{guest.ForbiddenLabel: ""}}}
	s.Eventually(func() error {
		_, err := s.workload().RbacV1().ClusterRoles().Create(s.ctx, forbidden, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}).Should(gomega.MatchError(gomega.ContainSubstring("denied the request")))
}

// expectStillOrdinary checks that all which the owner has set up is in force on Machines that have joined since.
// The older ones have the kubelet's settings from before.
func (s story) expectStillOrdinary(older ...string) {
	s.t.Helper()
	s.awaitPolicyEngine()
	pods := s.workload().CoreV1().Pods(metav1.NamespaceSystem)
	for _, node := range s.controlPlaneNodes() {
		s.Expect(node.Labels).To(gomega.HaveKeyWithValue(hostLabel, node.Name))
		s.Expect(node.Status.Capacity.Pods().Value() == ownMaxPods).To(gomega.Equal(!slices.Contains(older, node.Name)), node.Name)
		s.Expect(pods.Get(s.ctx, "kube-scheduler-"+node.Name, metav1.GetOptions{})).To(gomega.HaveField("Labels", gomega.HaveKey(ownPatchLabel)))
		s.Expect(pods.Get(s.ctx, "added-"+node.Name, metav1.GetOptions{})).To(gomega.HaveField("Status.Phase", corev1.PodRunning))
	}
	s.Expect(s.workload().CoreV1().Secrets(metav1.NamespaceDefault).Get(s.ctx, "policy", metav1.GetOptions{})).To(gomega.HaveField("Data", gomega.HaveLen(2)))
	s.must(s.cluster.WithEtcd(s.ctx, func(ctx context.Context, etcd *clientv3.Client) error {
		stored, err := etcd.Get(ctx, "/registry/secrets/default/policy")
		if err == nil {
			s.Expect(stored.Kvs).To(gomega.ConsistOf(gomega.HaveField("Value", gomega.HavePrefix("k8s:enc:secretbox:"))))
		}
		return err
	}))
}
