package webhooks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
	"github.com/keelson/keelson/webhooks/preview"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusterclasses,verbs=get
// +kubebuilder:rbac:groups=controlplane.cluster.x-k8s.io,resources=kubeadmcontrolplanetemplates,verbs=get

const clusterPath = "/validate-cluster-x-k8s-io-v1beta2-cluster"

var topologyVersionPath = specPath.Child("topology", "version")

// clusterWebhook judges a ClusterClass upgrade before it starts. A refusal on the control plane would come too late:
// core does not let the topology's version be lowered again, and holds scaling and repair while it is ahead.
type clusterWebhook struct {
	deletable[*clusterv1.Cluster]
	live      client.Client
	inspector *versionfacts.Inspector
	preview   Preview
}

// ValidateCreate accepts: nothing runs yet that a refusal on the control plane could strand.
func (w *clusterWebhook) ValidateCreate(context.Context, *clusterv1.Cluster) (admission.Warnings, error) {
	return nil, nil
}

// ValidateUpdate applies the rules for versions, feature gates and components to every step of a change of the topology's version.
func (w *clusterWebhook) ValidateUpdate(ctx context.Context, before, after *clusterv1.Cluster) (admission.Warnings, error) {
	target, ok := parseVersion(after.Spec.Topology.Version)
	if !ok || !versionChanged(before.Spec.Topology.Version, after.Spec.Topology.Version) || !hasKubeadmControlPlane(after) {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()

	kcp := &controlplanev1.KubeadmControlPlane{}
	switch err := w.live.Get(ctx, client.ObjectKey{Namespace: after.Namespace, Name: after.Spec.ControlPlaneRef.Name}, kcp); {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, unchecked(err)
	case kcp.Spec.Version == after.Spec.Topology.Version:
		return nil, nil // The topology only catches up with the control plane.
	}
	// Core refuses a version change while the class is missing, so an empty one will do.
	class := &clusterv1.ClusterClass{}
	if err := w.live.Get(ctx, after.GetClassKey(), class); client.IgnoreNotFound(err) != nil {
		return nil, unchecked(fmt.Errorf("reading the ClusterClass: %w", err))
	}

	// Each of the three makes several requests, and on a busy API server one would use up the time of the next.
	var found, ofComponents, previewed findings
	var checks errgroup.Group
	found.checkOverride(after)
	checks.Go(func() error { return w.checkUpgrade(ctx, &found, before, after, class, kcp, target) })
	checks.Go(func() error { return w.checkComponents(ctx, &ofComponents, after, class, kcp) })
	w.previewUpgrade(ctx, &previewed, after, kcp)
	// A refusal stands whatever else could not be checked.
	if err := checks.Wait(); err != nil && len(found.refusals) == 0 {
		return nil, unchecked(err)
	}
	for _, more := range []findings{ofComponents, previewed} {
		if len(found.refusals) == 0 {
			found.refusals, found.warnings = more.refusals, append(found.warnings, more.warnings...)
		}
	}
	return found.answer(coreKind("Cluster"), after.Name)
}

// previewUpgrade is needed because the control plane's own warnings go to core, which makes that edit, and not to the
// person who makes this one.
func (w *clusterWebhook) previewUpgrade(ctx context.Context, found *findings, cluster *clusterv1.Cluster, kcp *controlplanev1.KubeadmControlPlane) {
	upgraded := kcp.DeepCopy()
	upgraded.Spec.Version = cluster.Spec.Topology.Version
	if err := preview.HandDownHold(ctx, w.live, upgraded, cluster); err != nil {
		ctrl.LoggerFrom(ctx).Info("Accepted an upgrade without its preview", "cause", err.Error())
		found.warnings = preview.Unknown(kcp, upgraded)
		return
	}
	found.addPreview(ctx, w.preview, preview.Edit{Before: kcp, After: upgraded, Cluster: cluster})
}

func (w *clusterWebhook) checkUpgrade(ctx context.Context, found *findings, before, after *clusterv1.Cluster, class *clusterv1.ClusterClass, kcp *controlplanev1.KubeadmControlPlane, target semver.Version) error {
	gates := gatesOf(kcp)
	if before.GetClassKey() != after.GetClassKey() {
		var err error
		if gates, err = w.gatesAfterRebase(ctx, class, gates); err != nil {
			return err
		}
	}
	facts, err := w.inspector.Facts(ctx, after, kcp, target)
	if err != nil {
		return err
	}

	current, ok := parseVersion(kcp.Spec.Version)
	if !ok {
		current = target
	}
	start := facts.Running
	if len(start) == 0 {
		start = []semver.Version{current}
	}
	steps := []semver.Version{target}
	if len(class.Spec.KubernetesVersions) > 0 || class.Spec.Upgrade.External.GenerateUpgradePlanExtension != "" {
		steps = versions.Steps(target, start)
	}
	found.addVerdict(topologyVersionPath, versions.JudgeSteps(steps, facts))
	if len(facts.Running) == 0 {
		found.addVerdict(topologyVersionPath, versions.JudgeEdit(current, steps[0]))
	}

	found.checkGates(topologyVersionPath, gates, versionfacts.AllowedGates(after.Annotations, kcp.Annotations), func(name string, enabled bool) versions.GateVerdict {
		var verdict versions.GateVerdict
		for _, step := range steps {
			edit := gateEdit{stored: gatesOf(kcp), from: versions.MinorOf(current), to: versions.MinorOf(step)}
			if verdict = edit.judge(name, enabled); verdict.Refused {
				verdict.Message = fmt.Sprintf("the ClusterClass gives KubeadmControlPlane %q a gate that this version cannot take: %s", kcp.Name, verdict.Message)
				break
			}
		}
		return verdict
	})
	return nil
}

// gatesAfterRebase returns the gates that the control plane will have under a new class: those of the class's
// template. Only core can evaluate patches, so a live gate that one of them might set counts as kept.
func (w *clusterWebhook) gatesAfterRebase(ctx context.Context, class *clusterv1.ClusterClass, live map[string]bool) (map[string]bool, error) {
	ref := class.Spec.ControlPlane.TemplateRef
	if ref.Kind != templateKind.Kind {
		return live, nil
	}
	template := &controlplanev1.KubeadmControlPlaneTemplate{}
	if err := w.live.Get(ctx, client.ObjectKey{Namespace: class.Namespace, Name: ref.Name}, template); err != nil {
		return nil, fmt.Errorf("reading the KubeadmControlPlaneTemplate of the ClusterClass: %w", err)
	}
	gates := map[string]bool{}
	for name, enabled := range live {
		if slices.ContainsFunc(class.Spec.Patches, func(patch clusterv1.ClusterClassPatch) bool { return maySetGate(patch, name) }) {
			gates[name] = enabled
		}
	}
	for name, enabled := range template.Spec.Template.Spec.KubeadmConfigSpec.ClusterConfiguration.FeatureGates {
		gates[name] = enabled
	}
	return gates, nil
}

// maySetGate reports whether a patch is external, names the gate, or fills featureGates from a variable or a template.
func maySetGate(patch clusterv1.ClusterClassPatch, gate string) bool {
	for _, definition := range patch.Definitions {
		for _, op := range definition.JSONPatches {
			switch {
			case op.Op == "remove":
			case strings.Contains(op.Path, gate), op.Value != nil && strings.Contains(string(op.Value.Raw), gate):
				return true
			case op.ValueFrom != nil && strings.HasPrefix("/spec/template/spec/kubeadmConfigSpec/clusterConfiguration/featureGates", op.Path):
				return true
			}
		}
	}
	return patch.External != nil
}
