package integration_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/pki"
)

// These tests make the slips that must cost no cluster, no hold and no repair.

// withManifests runs a kubectl verb on one file that holds these objects, and returns all that it printed.
func (s story) withManifests(user *lab.Management, verb string, objects ...client.Object) (string, error) {
	s.t.Helper()
	var file bytes.Buffer
	for _, object := range objects {
		kind, err := env.Client.GroupVersionKindFor(object)
		s.must(err)
		object.GetObjectKind().SetGroupVersionKind(kind)
		document, err := yaml.Marshal(object)
		s.must(err)
		file.WriteString("---\n" + string(document))
	}
	cmd := user.KubectlCommand(s.ctx, verb, "-f", "-")
	cmd.Stdin = &file
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (s story) awaitGone(objects ...client.Object) {
	s.t.Helper()
	for _, object := range objects {
		s.Eventually(env.Client.Get).WithArguments(s.ctx, client.ObjectKeyFromObject(object), object).Should(Satisfy(apierrors.IsNotFound))
	}
}

func TestAFileIsDeletedInEitherOrder(t *testing.T) {
	t.Parallel()
	for name, controlPlaneFirst := range map[string]bool{"cluster-first": false, "control-plane-first": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec := lab.ClusterSpec{Name: name, Namespace: name}
			s := newCluster(t, spec)
			s.settle()
			objects := []client.Object{env.NewCluster(spec), env.NewKCP(spec)}
			if controlPlaneFirst {
				slices.Reverse(objects)
			}
			out, err := s.withManifests(env.Management, "delete", objects...)
			s.Expect(err != nil).To(Equal(controlPlaneFirst), "only the control plane's own deletion is refused: %s", out)
			s.awaitGone(objects...)
			s.Expect(s.machines()).To(BeEmpty())
		})
	}
}

func TestANamespaceTakesAHeldAndProtectedClusterAlong(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "with-namespace"})
	s.settle()
	infrastructure := env.NewInfrastructureCluster(s.cluster.Namespace, s.cluster.Name)
	s.Expect(env.Client.Delete(s.ctx, infrastructure, client.DryRunAll)).To(Succeed())
	s.addPolicy(v1alpha1.RolloutPolicySpec{ProtectDeletion: true})
	s.annotate(v1alpha1.HoldAnnotation, "freeze")
	// This one fails open, as it may on a busy machine.
	s.Eventually(func() error { return env.Client.Delete(s.ctx, infrastructure, client.DryRunAll) }).Should(MatchError(ContainSubstring("runs on it")))
	cluster, controlPlane := get(s, s.cluster.Name, &clusterv1.Cluster{}), s.kcp()
	s.Expect(env.Client.Delete(s.ctx, cluster, client.DryRunAll)).To(Satisfy(apierrors.IsForbidden))
	// A namespace's objects go in no order, and the in-memory provider leaves a machine alone once its DevCluster has gone.
	host := s.infraMachine(s.names()[0])
	s.must(env.Client.Delete(s.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.cluster.Namespace}}))
	s.Eventually(s.machines).ShouldNot(ContainElement(HaveField("Annotations", HaveKey(controlplanev1.PreTerminateHookCleanupAnnotation))))
	s.must(client.IgnoreNotFound(env.Client.Patch(s.ctx, host, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))))
	s.awaitGone(controlPlane, cluster)
}

func TestATenantsReplaceKeepsTheHold(t *testing.T) {
	t.Parallel()
	spec := lab.ClusterSpec{Name: "replaced", Namespace: "replaced", Mutate: withFile("old")}
	s := newCluster(t, spec)
	s.settle()
	s.addPolicy(v1alpha1.RolloutPolicySpec{Restricted: true})
	s.annotate(v1alpha1.HoldAnnotation, "freeze")
	tenant, err := env.Tenant(s.ctx, spec.Namespace)
	s.must(err)
	before, history := s.kcp(), s.record()

	spec.Mutate = withFile("new")
	s.Eventually(func() (string, error) { return s.withManifests(tenant, "replace", env.NewKCP(spec)) }, "20s").
		Should(ContainSubstring("the hold stays"))
	s.awaitHeld(v1alpha1.ManualHoldReason)
	s.expectUntouched(history)
	for _, key := range []string{v1alpha1.HoldAnnotation, v1alpha1.OriginAnnotation, v1alpha1.AdmittedRevisionAnnotation} {
		s.Expect(s.kcp().Annotations).To(HaveKeyWithValue(key, before.Annotations[key]))
	}
	s.Expect(s.keelson("resume", spec.Name)).To(exits(0))
	s.Eventually(s.files).Should(ConsistOf("new"))
}

func TestARestoredSpecThatIsDoomedGetsNoFirstMachine(t *testing.T) {
	t.Parallel()
	// The lab creates the control plane before its Cluster, as Velero does.
	s := newCluster(t, lab.ClusterSpec{Name: "restored-first", Mutate: func(k *kcp) {
		k.Labels = map[string]string{"velero.io/restore-name": "nightly"}
		configuration := &k.Spec.KubeadmConfigSpec.ClusterConfiguration
		configuration.APIServer.ExtraArgs = []bootstrapv1.Arg{lab.Arg("vendor-flag", "on")}
		configuration.FeatureGates = map[string]bool{"VendorGate": true}
	}})
	overrides := [][2]string{{v1alpha1.AllowFlagsAnnotation, "vendor-flag"}, {v1alpha1.AllowFeatureGatesAnnotation, "VendorGate"}}
	for _, override := range overrides {
		s.Eventually(s.condition(v1alpha1.WaitingCondition)).Should(saying("No Machine can be created", override[0], override[1]))
		s.Expect(s.names()).To(BeEmpty())
		cluster := get(s, s.cluster.Name, &clusterv1.Cluster{})
		s.change(cluster, func() { metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, override[0], override[1]) })
	}
	s.settle()
}

func TestAControlPlaneThatIsStoredFullIsRepaired(t *testing.T) {
	t.Parallel()
	const exempt = "example.com/stored-full"
	s := newCluster(t, lab.ClusterSpec{Name: "full", Replicas: 3, Mutate: func(k *kcp) { k.Labels = map[string]string{exempt: ""} }})
	// An earlier release kept no room, so it would have stored this one.
	binding := &registrationv1.ValidatingAdmissionPolicyBinding{}
	if env.Client.Get(s.ctx, client.ObjectKey{Name: "keelson-room-for-the-record"}, binding) == nil {
		s.change(binding, func() {
			binding.Spec.MatchResources = &registrationv1.MatchResources{ObjectSelector: &metav1.LabelSelector{
				MatchExpressions: []metav1.LabelSelectorRequirement{{Key: exempt, Operator: metav1.LabelSelectorOpDoesNotExist}},
			}}
		})
	}
	s.settle()
	s.checkHealth()
	s.patch(func(k *kcp) {
		free := validation.TotalAnnotationSizeLimitB - len(corev1.LastAppliedConfigAnnotation)
		for key, value := range k.Annotations {
			free -= len(key) + len(value)
		}
		k.Annotations[corev1.LastAppliedConfigAnnotation] = strings.Repeat("x", free-20)
	})

	lost, history := s.names()[0], s.record()
	s.must(s.cluster.MarkUnhealthy(s.ctx, lost))
	s.Eventually(history, "90s").Should(HaveField("Created", HaveLen(1)))
	s.awaitReplaced(history, lost)
	s.Expect(s.events()).To(ContainElement(saying("AnnotationsSetAside", corev1.LastAppliedConfigAnnotation, "Secret full-annotations-")))
}

// distrustWebhooks has the API server reject the certificate of each of Keelson's webhooks, as it does one that has expired.
func (s story) distrustWebhooks() {
	s.t.Helper()
	stranger, err := pki.NewCA("stranger")
	s.must(err)
	bundle := base64.StdEncoding.EncodeToString(stranger.Cert)
	for _, kind := range []string{"MutatingWebhookConfigurationList", "ValidatingWebhookConfigurationList"} {
		var configurations unstructured.UnstructuredList
		configurations.SetGroupVersionKind(registrationv1.SchemeGroupVersion.WithKind(kind))
		s.must(env.Client.List(s.ctx, &configurations, client.MatchingLabels{clusterv1.ProviderNameLabel: string(env.Controller())}))
		for _, trusting := range configurations.Items {
			trusting.SetResourceVersion("")
			distrusting := trusting.DeepCopy()
			for _, webhook := range distrusting.Object["webhooks"].([]any) {
				s.must(unstructured.SetNestedField(webhook.(map[string]any), bundle, "clientConfig", "caBundle"))
			}
			s.must(env.Client.Patch(s.ctx, distrusting, client.Merge))
			s.t.Cleanup(func() { s.must(env.Client.Patch(context.WithoutCancel(s.ctx), &trusting, client.Merge)) })
		}
	}
}

func TestRepairNeedsNoWebhook(t *testing.T) {
	class := env.NewClass("no-webhooks", "class")
	s := storyOf(t, nil)
	s.must(env.EnsureNamespace(s.ctx, class.ClusterClass.Namespace))
	s.must(class.Create(s.ctx))
	var err error
	spec := lab.TopologySpec{Name: "no-webhooks", Replicas: 3, Labels: map[string]string{"test": "no-webhooks"}}
	s.cluster, err = class.CreateCluster(s.ctx, spec)
	s.must(err)
	s.deleteAtEnd()
	s.settle()
	s.checkHealth()
	s.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval, Restricted: true})

	s.distrustWebhooks()
	s.Eventually(func() error {
		scale := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":5}}`))
		return env.Client.Patch(s.ctx, s.kcp(), scale, client.DryRunAll)
	}).Should(MatchError(ContainSubstring("failed calling webhook")))
	lost, history := s.names()[0], s.record()
	s.must(s.cluster.MarkUnhealthy(s.ctx, lost))
	s.Eventually(history, "45s").Should(HaveField("Created", HaveLen(1)))
	s.awaitReplaced(history, lost)
}
