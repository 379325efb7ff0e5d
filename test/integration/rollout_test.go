package integration_test

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func (s story) domains() (domains []string) {
	for _, machine := range s.machines() {
		domains = append(domains, machine.Spec.FailureDomain)
	}
	return domains
}

func setGates(gates map[string]bool) func(*kcp) {
	return func(k *kcp) { k.Spec.KubeadmConfigSpec.ClusterConfiguration.FeatureGates = gates }
}

//keelson:core
func TestCreateRollAndScale(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "life", Replicas: 3, Version: "v1.33.4", FailureDomains: []string{"a", "b", "c"}})
	s.settle()
	s.Expect(s.domains()).To(ConsistOf("a", "b", "c"))
	s.Expect(s.condition(clusterv1.AvailableCondition)()).To(HavePrefix("True"))

	old, history := s.names(), s.record()
	s.patch(setGates(map[string]bool{"NodeLocalCRISocket": true}))
	s.settle()
	s.Expect(s.awaitReplaced(history, old...)).To(And(HaveField("Max", 4), HaveField("Min", 3)))
	s.Expect(s.domains()).To(ConsistOf("a", "b", "c"))
	s.Expect(s.kubeadmConfig().FeatureGates).To(Equal(map[string]bool{"NodeLocalCRISocket": true, "ControlPlaneKubeletLocalMode": true}))
	s.Expect(s.condition(v1alpha1.KubeadmConfigSyncedCondition)()).To(HavePrefix("True"))

	old, history = s.names(), s.record()
	s.patch(func(k *kcp) {
		k.Spec.Version = "v1.34.3"
		setGates(nil)(k)
		lab.SetMaxSurge(k, 0)
	})
	s.settle()
	s.Expect(s.awaitReplaced(history, old...)).To(And(HaveField("Max", 3), HaveField("Min", 2)))
	s.Expect(s.kubeadmConfig()).To(And(HaveField("KubernetesVersion", "v1.34.3"), HaveField("FeatureGates", HaveLen(1))))
	s.Expect(s.kcp().Status.Versions).To(Equal([]clusterv1.StatusVersion{{Version: "v1.34.3", Replicas: 3}}))
	s.must(s.workload().Get(s.ctx, client.ObjectKey{Name: "kubeadm:cluster-admins"}, &rbacv1.ClusterRoleBinding{}))
	s.Eventually(func() string {
		return inWorkload(s, "kube-proxy", &appsv1.DaemonSet{}).Spec.Template.Spec.Containers[0].Image
	}).Should(HaveSuffix(":v1.34.3"))

	names := s.names()
	for _, name := range []string{names[1], names[2]} {
		machine := s.machine(name)
		s.change(machine, func() { machine.Annotations[clusterv1.DeleteMachineAnnotation] = "" })
	}
	s.patch(func(k *kcp) { lab.SetMaxSurge(k, 1) })
	out, err := env.Kubectl(s.ctx, "scale", "kcp", "life", "-n", "life", "--replicas=1")
	s.Expect(err).NotTo(HaveOccurred(), out)
	s.settle()
	s.Expect(s.names()).To(Equal(names[:1]))

	events := s.events()
	count := func(prefix string) int {
		return len(slices.DeleteFunc(slices.Clone(events), func(event string) bool { return !strings.HasPrefix(event, prefix) }))
	}
	s.Expect([]int{count("CreateInitMachine:"), count("CreateMachine:"), count("DeleteMachine:"), count("RemoveMember:"), count("ReleaseHook:")}).To(Equal([]int{1, 8, 8, 0, 0}))
	s.Expect(count("WaitingForDeletion:")).To(BeNumerically("<", count("DeleteMachine:")), "a short wait gets no event")
	s.Expect(slices.Compact(slices.Clone(events))).To(Equal(events), "no event repeats the one before")
	endpoint, err := s.cluster.WorkloadRESTConfig(s.ctx)
	s.must(err)
	s.Expect(s.metrics()).To(And(
		MatchRegexp(`keelson_step_duration_seconds_count\{action="RemoveMember",result="success"\} [1-9]`),
		MatchRegexp(`keelson_rollout_duration_seconds_count [1-9]`),
		MatchRegexp(`keelson_control_planes\{phase="current"\} [1-9]`),
		ContainSubstring(`host="workload"`),
		Not(ContainSubstring(strings.TrimPrefix(endpoint.Host, "https://"))),
	))
	for _, object := range []client.Object{s.config(names[0]), s.infraMachine(names[0])} {
		owned := ownership(object)
		s.Expect(owned["capi-kubeadmcontrolplane"]).To(And(ContainSubstring("f:spec"), Not(ContainSubstring("f:labels")), Not(ContainSubstring("f:annotations"))))
		s.Expect(owned["capi-kubeadmcontrolplane-metadata"]).To(And(ContainSubstring(clusterv1.ClusterNameLabel), Not(ContainSubstring("cloned-from"))))
	}
}

func (s story) metrics() string {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, "http://"+env.MetricsAddress("keelson")+"/metrics", nil)
	s.must(err)
	response, err := http.DefaultClient.Do(request)
	s.must(err)
	body, err := io.ReadAll(response.Body)
	s.must(errors.Join(err, response.Body.Close()))
	return string(body)
}

func TestKubeadmConfigIsMendedBeforeAJoinAndKeepsForeignFields(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "config"})
	s.settle()
	configMap := inWorkload(s, "kubeadm-config", &corev1.ConfigMap{})
	configMap.Data["ClusterConfiguration"] = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.30.0\n" +
		"featureGates: {RootlessControlPlane: true}\nproxy: {disabled: true}\nfuture: {kept: 7}\n"
	s.must(s.workload().Update(s.ctx, configMap))

	history := s.record()
	s.patch(func(k *kcp) { k.Spec.Replicas = new(int32(3)) })
	s.Eventually(history).ShouldNot(HaveField("Created", BeEmpty()))
	s.Expect(s.kubeadmConfig()).To(And(
		HaveField("KubernetesVersion", lab.NewVersion),
		HaveField("FeatureGates", Equal(map[string]bool{"ControlPlaneKubeletLocalMode": true})),
	))
	s.settle()

	corefile := inWorkload(s, "coredns", &corev1.ConfigMap{})
	corefile.Data["example.db"] = "kept"
	s.must(s.workload().Update(s.ctx, corefile))
	s.bumpCoreDNS()
	s.Expect(inWorkload(s, "coredns", &corev1.ConfigMap{}).Data).To(HaveKeyWithValue("example.db", "kept"))
	s.Expect(s.kubeadmConfig().Fields).To(And(
		HaveKeyWithValue("proxy", HaveKeyWithValue("disabled", true)),
		HaveKeyWithValue("future", HaveKey("kept")),
		HaveKeyWithValue("dns", HaveKeyWithValue("imageTag", "v1.11.1")),
	))
}

func (s story) coreDNSImage() string {
	return inWorkload(s, "coredns", &appsv1.Deployment{}).Spec.Template.Spec.Containers[0].Image
}

func (s story) bumpCoreDNS() {
	s.t.Helper()
	s.patch(func(k *kcp) { k.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS.ImageTag = "v1.11.1" })
	s.Eventually(s.coreDNSImage).Should(HaveSuffix(":v1.11.1"))
}

func TestSkippedAddonsAreLeftAlone(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "skip", Version: "v1.33.4", Mutate: func(k *kcp) {
		k.Annotations = map[string]string{controlplanev1.SkipCoreDNSAnnotation: "", controlplanev1.SkipKubeProxyAnnotation: ""}
	}})
	s.settle()
	s.patch(func(k *kcp) {
		k.Spec.Version, k.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS.ImageTag = "v1.34.3", "v1.11.1"
	})
	s.settle()
	s.Consistently(func() []string {
		return []string{s.coreDNSImage(), inWorkload(s, "kube-proxy", &appsv1.DaemonSet{}).Spec.Template.Spec.Containers[0].Image}
	}).Should(HaveExactElements(HaveSuffix(":v1.10.1"), HaveSuffix(":v1.33.4")))
}

func TestMutatedReorderedAndCoreDNSChangesReplaceNothing(t *testing.T) {
	t.Parallel()
	mutateKubeadmConfigs(t, "mutated")
	s := newCluster(t, lab.ClusterSpec{Name: "mutated", Replicas: 3, Mutate: func(k *kcp) {
		k.Spec.KubeadmConfigSpec.Files = []bootstrapv1.File{{Path: "/a", Content: "a"}, {Path: "/b", Content: "b"}}
		k.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs = []bootstrapv1.Arg{lab.Arg("audit-log-maxage", "1"), lab.Arg("v", "2")}
	}})
	s.settle()
	s.Expect(s.config(s.names()[0]).Spec.PreKubeadmCommands).To(ConsistOf("injected"))

	history := s.record()
	s.patch(func(k *kcp) {
		slices.Reverse(k.Spec.KubeadmConfigSpec.Files)
		slices.Reverse(k.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs)
	})
	s.settle()
	s.bumpCoreDNS()
	s.expectUntouched(history)
}

// mutateKubeadmConfigs installs a webhook that adds a command to each new KubeadmConfig of a cluster.
func mutateKubeadmConfigs(t *testing.T, cluster string) {
	interceptCreates(t, cluster, "kubeadmconfigs", func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{
			Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(`[{"op":"add","path":"/spec/preKubeadmCommands","value":["injected"]}]`),
		}
	})
	NewWithT(t).Eventually(func() ([]string, error) {
		probe := &bootstrapv1.KubeadmConfig{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "probe", Labels: map[string]string{clusterv1.ClusterNameLabel: cluster}}}
		probe.Spec.PostKubeadmCommands = []string{"true"}
		err := env.Client.Create(t.Context(), probe, client.DryRunAll)
		return probe.Spec.PreKubeadmCommands, err
	}).ShouldNot(BeEmpty())
}

func TestRolloutAfterWakesTheController(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "after"})
	s.settle()
	s.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
	old, history := s.names(), s.record()
	after := metav1.NewTime(time.Now().Add(15 * time.Second).Truncate(time.Second))
	s.patch(func(k *kcp) { k.Spec.Rollout.After = after })
	s.awaitReplaced(history, old...)
	s.Expect(s.machines()[0].CreationTimestamp.Time).To(BeTemporally(">=", after.Time))
}

func TestInPlaceFieldsPropagateWithoutARollout(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "inplace", Mutate: func(k *kcp) {
		k.Spec.MachineNaming.Template = "{{ .cluster.name }}-cp-{{ .random }}"
		k.Spec.MachineTemplate.ObjectMeta = clusterv1.ObjectMeta{Labels: map[string]string{"old": "x"}, Annotations: map[string]string{"old": "x"}}
	}})
	s.settle()
	name, history := s.names()[0], s.record()
	s.Expect(name).To(HavePrefix("inplace-cp-"))
	taint := clusterv1.MachineTaint{Key: "example.com/t", Effect: corev1.TaintEffectNoSchedule, Propagation: clusterv1.MachineTaintPropagationAlways}
	gate := clusterv1.MachineReadinessGate{ConditionType: clusterv1.MachineNodeReadyCondition}

	s.patch(func(k *kcp) {
		template := &k.Spec.MachineTemplate
		template.ObjectMeta = clusterv1.ObjectMeta{Labels: map[string]string{"new": "y"}, Annotations: map[string]string{"new": "y"}}
		template.Spec.Deletion.NodeDrainTimeoutSeconds = new(int32(30))
		template.Spec.Taints, template.Spec.ReadinessGates = []clusterv1.MachineTaint{taint}, []clusterv1.MachineReadinessGate{gate}
	})
	s.Eventually(func(g Gomega) {
		for _, object := range []client.Object{s.machine(name), s.config(name), s.infraMachine(name)} {
			g.Expect([]map[string]string{object.GetLabels(), object.GetAnnotations()}).To(HaveEach(And(HaveKeyWithValue("new", "y"), Not(HaveKey("old")))))
		}
		g.Expect(s.machine(name).Spec).To(And(
			HaveField("Deletion.NodeDrainTimeoutSeconds", HaveValue(BeEquivalentTo(30))), HaveField("Taints", ConsistOf(taint)), HaveField("ReadinessGates", ContainElement(gate))))
	}).Should(Succeed())

	s.patch(func(k *kcp) {
		k.Spec.MachineTemplate.Spec = controlplanev1.KubeadmControlPlaneMachineTemplateSpec{InfrastructureRef: k.Spec.MachineTemplate.Spec.InfrastructureRef}
	})
	s.Eventually(func() clusterv1.MachineSpec { return s.machine(name).Spec }).Should(And(
		HaveField("Deletion.NodeDrainTimeoutSeconds", BeNil()), HaveField("Taints", BeEmpty()), HaveField("ReadinessGates", Not(ContainElement(gate)))))
	s.expectUntouched(history)

	s.must(s.cluster.SetPaused(s.ctx, true))
	s.Eventually(s.condition(clusterv1.PausedCondition)).Should(HavePrefix("True"))
	s.patch(withFile("new"))
	s.expectUntouched(history)
	s.must(s.cluster.SetPaused(s.ctx, false))
	s.awaitReplaced(history, name)
}

//keelson:core
func TestControlPlaneIsDeletedAfterItsWorkers(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "teardown"})
	workers, err := s.cluster.AddMachineDeployment(s.ctx, lab.NewVersion, 1)
	s.must(err)
	s.settle()
	s.Eventually(s.cluster.Workers).WithContext(s.ctx).WithTimeout(time.Minute).Should(HaveLen(1))
	history := s.record()
	s.must(s.cluster.AllowDeletion(s.ctx))
	s.must(env.Client.Delete(s.ctx, s.kcp()))
	s.Eventually(s.condition(clusterv1.DeletingCondition)).Should(HavePrefix("True/WaitingForWorkersDeletion"))
	s.expectUntouched(history)
	s.must(env.Client.Delete(s.ctx, workers))
	s.Eventually(func() error { return env.Client.Get(s.ctx, s.cluster.Key(), &kcp{}) }).Should(Satisfy(apierrors.IsNotFound))
	s.Expect(s.machines()).To(BeEmpty())
}
