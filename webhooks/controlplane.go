package webhooks

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/blang/semver/v4"
	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/rules/components"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
	"github.com/keelson/keelson/webhooks/preview"
)

var (
	controlPlaneKind = controlplanev1.GroupVersion.WithKind("KubeadmControlPlane").GroupKind()
	specPath         = field.NewPath("spec")
	configPath       = specPath.Child("kubeadmConfigSpec")
)

func (w *handlers) createControlPlane(ctx context.Context, kcp *controlPlane) (admission.Warnings, error) {
	stock, err := upstream.ValidateCreate(ctx, kcp)
	if err != nil {
		return nil, unchecked(err)
	}
	cluster, err := w.clusterOf(ctx, kcp)
	if err != nil {
		return nil, unchecked(err)
	}
	var found findings
	found.checkOverride(kcp)
	found.refuse(checkStrategy(nil, kcp)...)
	found.refuse(checkSize(specPath, nil, &kcp.Spec.KubeadmConfigSpec)...)
	if err := w.checkVersion(ctx, &found, cluster, nil, kcp); err != nil {
		return nil, unchecked(err)
	}
	if err := w.checkComponents(ctx, &found, cluster, nil, kcp); err != nil {
		return nil, unchecked(err)
	}
	switch {
	case isPaused(cluster):
		found.onlyWarn(ownerIsPaused)
	case isCopy(kcp):
		found.onlyWarn("it seems to be restored from a backup")
	default:
		w.checkReferences(ctx, &found, &controlPlane{}, kcp)
		stock = withoutStrategy(specPath, stock)
	}
	found.refuse(stock...)
	return found.answer(controlPlaneKind, kcp.Name)
}

// updateControlPlane judges what an edit changes, never what was already stored.
func (w *handlers) updateControlPlane(ctx context.Context, before, after *controlPlane) (admission.Warnings, error) {
	var found findings
	if before.Annotations[v1alpha1.AllowVersionAnnotation] != after.Annotations[v1alpha1.AllowVersionAnnotation] {
		found.checkOverride(after)
	}
	found.checkStripped(after, before.Annotations, after.Annotations)
	if equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return found.warnings, nil
	}
	errs, err := checkEdit(ctx, before, after)
	if err != nil {
		return nil, unchecked(err)
	}
	found.refuse(errs...)
	found.refuse(checkSize(specPath, &before.Spec.KubeadmConfigSpec, &after.Spec.KubeadmConfigSpec)...)

	var cluster *clusterv1.Cluster
	if !equality.Semantic.DeepEqual(components.SpecOf(before), components.SpecOf(after)) {
		cluster, err = w.clusterOf(ctx, after)
		if w.putsVersionBack(ctx, cluster, before, after) {
			return nil, nil
		}
		if err == nil {
			err = w.checkComponents(ctx, &found, cluster, before, after)
		}
		if err == nil {
			err = w.checkVersion(ctx, &found, cluster, before, after)
		}
		if err != nil {
			return nil, unchecked(err)
		}
	}
	w.checkReferences(ctx, &found, before, after)
	found.addPreview(ctx, w.preview, preview.Edit{Before: before, After: after, Stored: cluster})
	return found.answer(controlPlaneKind, after.Name)
}

// checkEdit applies the rules that need only the two objects.
func checkEdit(ctx context.Context, before, after *controlPlane) (field.ErrorList, error) {
	stock, err := upstream.ValidateUpdate(ctx, before, after)
	if err != nil {
		return nil, err
	}
	return append(withoutStrategy(specPath, stock), checkStrategy(before, after)...), nil
}

// checkVersion also checks the feature gates. It takes a nil cluster where there is none yet, and a nil before on a create.
func (w *handlers) checkVersion(ctx context.Context, found *findings, cluster *clusterv1.Cluster, before, after *controlPlane) error {
	target, ok := parseVersion(after.Spec.Version)
	if !ok {
		return nil // The stock check refuses it.
	}
	previous, gates := target, featureGateEdit{to: versions.MinorOf(target)}
	if before != nil {
		if stored, ok := parseVersion(before.Spec.Version); ok {
			previous = stored
		}
		gates.stored, gates.from = featureGatesOf(before), versions.MinorOf(previous)
	}
	allowed := versionfacts.AllowedGates(after.Annotations)
	if cluster != nil {
		allowed = versionfacts.AllowedGates(after.Annotations, cluster.Annotations)
	}
	found.checkFeatureGates(featureGatesPath(specPath), featureGatesOf(after), allowed, gates.judge)

	if before != nil && !versionChanged(before.Spec.Version, after.Spec.Version) {
		return nil
	}
	var facts versions.Facts
	if cluster != nil {
		var err error
		if facts, err = w.inspector.Facts(ctx, cluster, after, target); err != nil {
			return err
		}
	}
	found.addVerdict(specPath.Child("version"), versions.Judge(target, facts))
	if len(facts.Running) == 0 {
		found.addVerdict(specPath.Child("version"), versions.JudgeEdit(previous, target))
	}
	return nil
}

func featureGatesOf(kcp *controlPlane) map[string]bool {
	return kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.FeatureGates
}

func parseVersion(text string) (semver.Version, bool) {
	version, err := semver.ParseTolerant(text)
	return version, err == nil
}

// versionChanged does not count the "v" that defaulting adds to a stored version.
func versionChanged(before, after string) bool {
	return before != after && "v"+before != after
}

// checkComponents takes a nil cluster where there is none yet, and a nil before on a create.
func (w *handlers) checkComponents(ctx context.Context, found *findings, cluster *clusterv1.Cluster, before, after *controlPlane) error {
	err := found.checkFileTemplates(ctx, before, after)
	if err != nil {
		return err
	}
	facts := versionfacts.Annotated(cluster, after)
	if cluster != nil {
		if facts.Machines, err = w.inspector.JoinedSpecs(ctx, cluster); err != nil {
			return err
		}
	}
	if before == nil {
		found.addComponents(specPath, components.JudgeNew(components.SpecOf(after), facts))
		return nil
	}
	_, leftAlone := after.Annotations[controlplanev1.SkipCoreDNSAnnotation]
	was, is := before.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS, after.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS
	if is.ImageTag != "" && is.ImageTag != was.ImageTag && !leftAlone && len(facts.Machines) > 0 {
		// The version rules may have to ask the same cluster within the same budget.
		early, cancel := context.WithTimeout(ctx, budget/4)
		defer cancel()
		if facts.CoreDNS, err = w.inspector.CoreDNS(early, client.ObjectKeyFromObject(cluster)); err != nil {
			found.warn(configPath.Child("clusterConfiguration", "dns", "imageTag"),
				"the cluster did not say in time which CoreDNS it runs: make sure that this tag is not older")
		}
	}
	found.addComponents(specPath, components.JudgeEdit(components.SpecOf(before), components.SpecOf(after), facts))
	return nil
}

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters,verbs=get;list;watch

// clusterOf returns the Cluster of a control plane, or nil if it has none yet.
func (w *handlers) clusterOf(ctx context.Context, kcp *controlPlane) (*clusterv1.Cluster, error) {
	name := kcp.Labels[clusterv1.ClusterNameLabel]
	if owners := ownerNames(kcp, "Cluster"); len(owners) > 0 {
		name = owners[0]
	}
	// Core sets the owner and the label only after the create. The cache goes first because a fleet's list is long,
	// but it may lag, or not cover this namespace.
	if name == "" {
		var err error
		if name, err = referringCluster(ctx, w.cache, kcp); name == "" {
			name, err = referringCluster(ctx, w.prompt, kcp)
		}
		if err != nil {
			return nil, err
		}
	}
	return getCluster(ctx, w.prompt, kcp.Namespace, name)
}

// referringCluster returns the name of the Cluster that points at a control plane, or "".
func referringCluster(ctx context.Context, reader client.Reader, kcp *controlPlane) (string, error) {
	clusters, err := clustersIn(ctx, reader, kcp.Namespace)
	for i := range clusters {
		if refersTo(&clusters[i], kcp.Name) {
			return clusters[i].Name, nil
		}
	}
	return "", err
}

const waitsForIt = "Keelson makes no Machine from this spec until it does"

// checkReferences warns of a Secret, key, template or kind that an edit newly names and that does not exist. It cannot
// refuse, since the same apply may bring the object. A read that fails gives no warning: the planner reads it again.
func (w *handlers) checkReferences(ctx context.Context, found *findings, before, after *controlPlane) {
	// Objects are restored and moved in no particular order.
	if annotations.HasPaused(after) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, budget/4)
	defer cancel()
	known := keptsecret.References(&before.Spec.KubeadmConfigSpec)
	for _, reference := range keptsecret.References(&after.Spec.KubeadmConfigSpec) {
		if slices.Contains(known, reference) {
			continue
		}
		secret := &corev1.Secret{}
		err := w.live.Get(ctx, client.ObjectKey{Namespace: after.Namespace, Name: reference.Secret}, secret)
		_, hasKey := secret.Data[reference.Key]
		if apierrors.IsNotFound(err) {
			found.warn(configPath, fmt.Sprintf("Secret %q does not exist, and %s", reference.Secret, waitsForIt))
		} else if err == nil && !hasKey {
			found.warn(configPath, fmt.Sprintf("Secret %q does not have the key %q, and %s", reference.Secret, reference.Key, waitsForIt))
		}
	}
	if ref := after.Spec.MachineTemplate.Spec.InfrastructureRef; ref != before.Spec.MachineTemplate.Spec.InfrastructureRef {
		if missing := w.missingTemplate(ctx, after.Namespace, ref); missing != "" {
			found.warn(specPath.Child("machineTemplate", "spec", "infrastructureRef"), missing+" does not exist, and "+waitsForIt)
		}
	}
}

// missingTemplate names the kind or the template, if one of them is known not to exist.
func (w *handlers) missingTemplate(ctx context.Context, namespace string, ref clusterv1.ContractVersionedObjectReference) string {
	apiVersion, err := upstream.APIVersion(ctx, w.live, ref.GroupKind())
	if apierrors.IsNotFound(err) {
		return fmt.Sprintf("the kind %q", ref.GroupKind())
	}
	template := &unstructured.Unstructured{}
	template.SetAPIVersion(apiVersion)
	template.SetKind(ref.Kind)
	if err == nil && apierrors.IsNotFound(w.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, template)) {
		return fmt.Sprintf("%s %q", ref.Kind, ref.Name)
	}
	return ""
}

// +kubebuilder:webhook:name=validation-scale.kubeadmcontrolplane.keelson.cluster.x-k8s.io,mutating=false,path=/validate-scale-controlplane-cluster-x-k8s-io-v1beta2-kubeadmcontrolplane,groups=controlplane.cluster.x-k8s.io,versions=v1beta2,resources=kubeadmcontrolplanes/scale,verbs=update,matchPolicy=Equivalent,failurePolicy=fail,sideEffects=None,admissionReviewVersions=v1
// +kubebuilder:rbac:groups=controlplane.cluster.x-k8s.io,resources=kubeadmcontrolplanes,verbs=get;list

// scale judges kubectl scale as the edit of spec.replicas that it is, so that the two cannot disagree.
func (w *handlers) scale(ctx context.Context, request admission.Request) admission.Response {
	scale := &autoscalingv1.Scale{}
	if err := w.decoder.Decode(request, scale); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	before := &controlPlane{}
	if err := w.live.Get(ctx, client.ObjectKey{Namespace: request.Namespace, Name: request.Name}, before); err != nil {
		return admission.Errored(http.StatusInternalServerError, unchecked(err))
	}
	after := before.DeepCopy()
	after.Spec.Replicas = &scale.Spec.Replicas
	errs, err := checkEdit(ctx, before, after)
	return respond(metav1.GroupVersionKind{Group: controlPlaneKind.Group, Kind: controlPlaneKind.Kind}, request.Name, errs, err)
}

// stockDefaults applies the stock defaults and no others, so that the stock controller would see the same object.
type stockDefaults struct{}

func (stockDefaults) Default(ctx context.Context, kcp *controlPlane) error {
	return upstream.Default(ctx, kcp)
}

// defaulter also removes the sections that an edit has emptied by taking out the last feature gate,
// because the schema refuses an empty one.
func defaulter(scheme *runtime.Scheme) admission.HandlerFunc {
	defaults := admission.WithDefaulter[*controlPlane](scheme, stockDefaults{}).Handler
	return func(ctx context.Context, request admission.Request) admission.Response {
		response := defaults.Handle(ctx, request)
		if !response.Allowed || request.Operation != admissionv1.Update {
			return response
		}
		section, err := emptySection(request.Object.Raw)
		if err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		if section != "" {
			response.Patches = append(response.Patches, jsonpatch.NewOperation("remove", section, nil))
			response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		}
		return response
	}
}

// emptySection returns the JSON pointer of the outermost section around the feature gates that holds nothing, or "".
func emptySection(raw []byte) (string, error) {
	var kcp struct {
		Spec struct {
			Config map[string]json.RawMessage `json:"kubeadmConfigSpec"`
		} `json:"spec"`
	}
	if err := json.Unmarshal(raw, &kcp); err != nil {
		return "", err
	}
	config := kcp.Spec.Config
	clusterIsEmpty := string(config["clusterConfiguration"]) == "{}"
	switch {
	case config != nil && len(config) == 0, clusterIsEmpty && len(config) == 1:
		return "/spec/kubeadmConfigSpec", nil
	case clusterIsEmpty:
		return "/spec/kubeadmConfigSpec/clusterConfiguration", nil
	}
	return "", nil
}
