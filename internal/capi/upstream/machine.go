package upstream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubeversion "k8s.io/apimachinery/pkg/version"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	runtimev1 "sigs.k8s.io/cluster-api/api/runtime/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/external"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/pkg"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/pkg/desiredstate"
	"sigs.k8s.io/cluster-api/util/contract"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/record"
)

// NewMachine returns a Machine with no references yet, to be given a name that MachineName has drawn.
func NewMachine(kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster, failureDomain string) (*clusterv1.Machine, error) {
	// The naming template would run outside any limit.
	unnamed := withoutMachineFacts(kcp)
	unnamed.Spec.MachineNaming = controlplanev1.MachineNamingSpec{}
	return desiredstate.ComputeDesiredMachine(unnamed, cluster, failureDomain, nil)
}

// UpdatedMachine returns what to apply to an existing Machine so that its in-place fields follow the control plane.
func UpdatedMachine(kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster,
	machine *clusterv1.Machine) (*clusterv1.Machine, error) {
	return desiredstate.ComputeDesiredMachine(withoutMachineFacts(kcp), cluster, machine.Spec.FailureDomain, machine)
}

// NewKubeadmConfig returns the KubeadmConfig for kubeadm join, or for kubeadm init.
func NewKubeadmConfig(kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster,
	join bool, name string) (*bootstrapv1.KubeadmConfig, error) {
	return desiredstate.ComputeDesiredKubeadmConfig(withoutMachineFacts(kcp), cluster, join, name, nil)
}

// NewInfraMachine clones a template that need not exist any more, which upstream's own function would insist on reading.
func NewInfraMachine(kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster,
	template *unstructured.Unstructured, name string) (*unstructured.Unstructured, error) {
	owner := metav1.OwnerReference{APIVersion: controlplanev1.GroupVersion.String(), Kind: "KubeadmControlPlane", Name: kcp.Name, UID: kcp.UID}
	labels, annotations := Metadata(kcp, cluster)
	return external.GenerateTemplate(&external.GenerateTemplateInput{
		Name: name, Namespace: kcp.Namespace, ClusterName: cluster.Name, OwnerRef: &owner,
		Template: template, Labels: labels, Annotations: annotations,
		TemplateRef: &corev1.ObjectReference{APIVersion: template.GetAPIVersion(), Kind: template.GetKind(), Name: template.GetName()},
	})
}

// Metadata returns the labels and annotations that a Machine's KubeadmConfig and InfraMachine carry.
func Metadata(kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster) (labels, annotations map[string]string) {
	return desiredstate.ControlPlaneMachineLabels(kcp, cluster.Name), desiredstate.ControlPlaneMachineAnnotations(withoutMachineFacts(kcp))
}

// FeatureGates returns the owner's kubeadm gates together with those that upstream adds for the version.
func FeatureGates(own map[string]bool, version semver.Version) map[string]bool {
	spec := bootstrapv1.KubeadmConfigSpec{ClusterConfiguration: bootstrapv1.ClusterConfiguration{FeatureGates: maps.Clone(own)}}
	desiredstate.DefaultFeatureGates(&spec, version)
	return spec.ClusterConfiguration.FeatureGates
}

// Differences returns upstream's reasons to call a Machine's version or KubeadmConfig outdated, in its words for conditions.
// Its words for logs are dropped, because they can hold file contents. A nil config is not compared.
func Differences(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster, machine *clusterv1.Machine,
	config *bootstrapv1.KubeadmConfig) ([]string, error) {
	untimed := *kcp
	untimed.Spec.Rollout = controlplanev1.KubeadmControlPlaneRolloutSpec{}
	configs := map[string]*bootstrapv1.KubeadmConfig{}
	if config != nil {
		configs[machine.Name] = config
	}
	// With no InfraMachine to compare it reads nothing, and so needs no client.
	_, result, err := pkg.UpToDate(ctx, nil, cluster, machine, &untimed, &metav1.Time{}, nil, configs)
	if err != nil {
		return nil, fmt.Errorf("comparing Machine %s with its control plane: %w", machine.Name, err)
	}
	return result.ConditionMessages, nil
}

// machineFacts are the annotations that state a fact about one Machine, on which the planner acts. From the spec they would
// reach every Machine, each replacement too, and get past every gate.
var machineFacts = append([]string{
	clusterv1.MachineCertificatesExpiryDateAnnotation,
	clusterv1.RemediateMachineAnnotation,
	clusterv1.UpdateInProgressAnnotation,
	clusterv1.TemplateClonedFromNameAnnotation,
	clusterv1.TemplateClonedFromGroupKindAnnotation,
	controlplanev1.RemediationForAnnotation,
	runtimev1.PendingHooksAnnotation,
}, record.Keys(record.OnMachine)...)

// withoutMachineFacts returns a shallow copy of a control plane whose spec hands none of them down, nor more than a Machine has room for.
func withoutMachineFacts(kcp *controlplanev1.KubeadmControlPlane) *controlplanev1.KubeadmControlPlane {
	filtered := *kcp
	handedDown := &filtered.Spec.MachineTemplate.ObjectMeta
	handedDown.Annotations = maps.Clone(handedDown.Annotations)
	maps.DeleteFunc(handedDown.Annotations, func(key, _ string) bool { return slices.Contains(machineFacts, key) })
	leaveRoom(handedDown.Annotations)
	return &filtered
}

// ownRoom is for the annotations that Keelson, Cluster API and the infrastructure provider put on a Machine.
const ownRoom = 4 << 10

// leaveRoom drops the largest annotations until a Machine could be made with the rest. Admission refuses a spec that
// needs this, but one may have been stored before it did.
func leaveRoom(annotations map[string]string) {
	excess := ownRoom - validation.TotalAnnotationSizeLimitB
	for key, value := range annotations {
		excess += len(key) + len(value)
	}
	largestFirst := slices.Sorted(maps.Keys(annotations))
	slices.SortStableFunc(largestFirst, func(a, b string) int { return len(annotations[b]) - len(annotations[a]) })
	for _, key := range largestFirst {
		if excess <= 0 {
			return
		}
		excess -= len(key) + len(annotations[key])
		delete(annotations, key)
	}
}

// contractLabels name a provider CRD's API versions for each contract that Keelson speaks, newest first.
var contractLabels = []string{"cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"}

// APIVersion returns the newest group/version of a provider's kind that its CRD declares for Cluster API's contract.
func APIVersion(ctx context.Context, reader client.Reader, kind schema.GroupKind) (string, error) {
	labels, err := CRDLabels(ctx, reader, kind)
	if err != nil {
		return "", fmt.Errorf("reading the CRD of %s: %w", kind, err)
	}
	for _, label := range contractLabels {
		if versions := labels[label]; versions != "" {
			return kind.Group + "/" + slices.MaxFunc(strings.Split(versions, "_"), kubeversion.CompareKubeAwareVersionStrings), nil
		}
	}
	name := contract.CalculateCRDName(kind.Group, kind.Kind)
	return "", fmt.Errorf("CRD %s has no %s label: reinstall its provider with clusterctl", name, contractLabels[0])
}

// CRDLabels returns the labels of a kind's CRD.
func CRDLabels(ctx context.Context, reader client.Reader, kind schema.GroupKind) (map[string]string, error) {
	crd := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}}
	err := reader.Get(ctx, client.ObjectKey{Name: contract.CalculateCRDName(kind.Group, kind.Kind)}, crd)
	return crd.Labels, err
}
