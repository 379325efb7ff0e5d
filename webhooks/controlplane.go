package webhooks

import (
	"context"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
	"github.com/keelson/keelson/webhooks/preview"
)

var (
	controlPlaneKind = controlplanev1.GroupVersion.WithKind("KubeadmControlPlane").GroupKind()
	specPath         = field.NewPath("spec")
)

type controlPlaneWebhook struct {
	deletable[*controlplanev1.KubeadmControlPlane]
	// reader is for the kinds that the cache has, and live for any other.
	cache, reader, live client.Reader
	inspector           *versionfacts.Inspector
	preview             Preview
}

// ValidateCreate judges a new control plane.
func (w *controlPlaneWebhook) ValidateCreate(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) (admission.Warnings, error) {
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()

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
	if err := w.checkVersionAndGates(ctx, &found, cluster, nil, kcp); err != nil {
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
		w.checkReferences(ctx, &found, &controlplanev1.KubeadmControlPlane{}, kcp)
		stock = withoutStrategy(specPath, stock)
	}
	found.refuse(stock...)
	return found.answer(controlPlaneKind, kcp.Name)
}

// ValidateUpdate judges what an edit changes, never what was already stored.
func (w *controlPlaneWebhook) ValidateUpdate(ctx context.Context, before, after *controlplanev1.KubeadmControlPlane) (admission.Warnings, error) {
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()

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

	if tellsComponentsMore(before, after) {
		cluster, err := w.clusterOf(ctx, after)
		if err == nil {
			err = w.checkComponents(ctx, &found, cluster, before, after)
		}
		if err == nil {
			err = w.checkVersionAndGates(ctx, &found, cluster, before, after)
		}
		if err != nil {
			return nil, unchecked(err)
		}
	}
	w.checkReferences(ctx, &found, before, after)
	found.addPreview(ctx, w.preview, preview.Edit{Before: before, After: after})
	return found.answer(controlPlaneKind, after.Name)
}

// checkEdit applies the rules that need only the two objects.
func checkEdit(ctx context.Context, before, after *controlplanev1.KubeadmControlPlane) (field.ErrorList, error) {
	stock, err := upstream.ValidateUpdate(ctx, before, after)
	if err != nil {
		return nil, err
	}
	return append(withoutStrategy(specPath, stock), checkStrategy(before, after)...), nil
}

// checkVersionAndGates takes a nil cluster where there is none yet, and a nil before on a create.
func (w *controlPlaneWebhook) checkVersionAndGates(ctx context.Context, found *findings, cluster *clusterv1.Cluster, before, after *controlplanev1.KubeadmControlPlane) error {
	target, ok := parseVersion(after.Spec.Version)
	if !ok {
		return nil // The stock check refuses it.
	}
	previous, gates := target, gateEdit{to: versions.MinorOf(target)}
	if before != nil {
		if stored, ok := parseVersion(before.Spec.Version); ok {
			previous = stored
		}
		gates.stored, gates.from = gatesOf(before), versions.MinorOf(previous)
	}
	allowed := versionfacts.AllowedGates(after.Annotations)
	if cluster != nil {
		allowed = versionfacts.AllowedGates(after.Annotations, cluster.Annotations)
	}
	found.checkGates(gatesPath(specPath), gatesOf(after), allowed, gates.judge)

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

func gatesOf(kcp *controlplanev1.KubeadmControlPlane) map[string]bool {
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
