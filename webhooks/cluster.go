package webhooks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/internal/capi/topology"
	"github.com/keelson/keelson/internal/limit/confine"
	"github.com/keelson/keelson/internal/rules/components"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
	"github.com/keelson/keelson/webhooks/preview"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusterclasses,verbs=get
// +kubebuilder:rbac:groups=controlplane.cluster.x-k8s.io,resources=kubeadmcontrolplanetemplates,verbs=get

var topologyVersionPath = specPath.Child("topology", "version")

// upgrade is a change of a topology's version, with what it will act on.
type upgrade struct {
	before, after *clusterv1.Cluster
	class         *clusterv1.ClusterClass
	kcp           *controlPlane
	target        semver.Version
}

// upgradeCluster applies the rules for versions, feature gates and components to every step of a change of the topology's
// version, before it starts. A refusal on the control plane would come too late: an earlier step would have run,
// and core holds scaling and repair while the topology is ahead. A new Cluster needs no check, since nothing runs yet.
func (w *handlers) upgradeCluster(ctx context.Context, before, after *clusterv1.Cluster) (admission.Warnings, error) {
	target, ok := parseVersion(after.Spec.Topology.Version)
	if !ok || !versionChanged(before.Spec.Topology.Version, after.Spec.Topology.Version) || !hasKubeadmControlPlane(after) {
		return nil, nil
	}
	kcp := &controlPlane{}
	switch err := w.uncached.Get(ctx, controlPlaneKey(after), kcp); {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, unchecked(err)
	case kcp.Spec.Version == after.Spec.Topology.Version:
		return nil, nil // The topology only catches up with the control plane.
	}
	running, err := w.heldOver(ctx, before)
	switch {
	case err != nil:
		return nil, unchecked(err)
	case running == after.Spec.Topology.Version:
		return admission.Warnings{"this edit withdraws version " + before.Spec.Topology.Version + ", which no Machine has"}, nil
	case running != "":
		// The new version takes the place of the held one, so the upgrade is from the one that runs.
		kcp.Spec.Version = running
	}
	// Core refuses a version change while the class is missing, so an empty one will do.
	class := &clusterv1.ClusterClass{}
	if err := w.uncached.Get(ctx, after.GetClassKey(), class); client.IgnoreNotFound(err) != nil {
		return nil, unchecked(fmt.Errorf("reading the ClusterClass: %w", err))
	}

	// Each of the three makes several requests, and on a busy API server one would use up the time of the next.
	var found, ofComponents, previewed findings
	var checks errgroup.Group
	u := upgrade{before: before, after: after, class: class, kcp: kcp, target: target}
	found.checkOverride(after)
	checks.Go(func() error { return w.checkUpgrade(ctx, &found, u) })
	checks.Go(func() error { return w.checkClassComponents(ctx, &ofComponents, u) })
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
func (w *handlers) previewUpgrade(ctx context.Context, found *findings, cluster *clusterv1.Cluster, kcp *controlPlane) {
	upgraded := kcp.DeepCopy()
	upgraded.Spec.Version = cluster.Spec.Topology.Version
	if err := preview.HandDownHold(ctx, w.uncached, upgraded, cluster); err != nil {
		ctrl.LoggerFrom(ctx).Info("Accepted an upgrade without its preview", "cause", err.Error())
		found.warnings = preview.Unknown(kcp, upgraded)
		return
	}
	found.addPreview(ctx, w.preview, preview.Edit{Before: kcp, After: upgraded, Cluster: cluster})
}

func (w *handlers) checkUpgrade(ctx context.Context, found *findings, u upgrade) error {
	class, kcp, target := u.class, u.kcp, u.target
	gates := featureGatesOf(kcp)
	if u.before.GetClassKey() != u.after.GetClassKey() {
		var err error
		if gates, err = w.gatesAfterRebase(ctx, class, gates); err != nil {
			return err
		}
	}
	facts, err := w.inspector.Facts(ctx, u.after, kcp, target)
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

	allowed := versionfacts.AllowedGates(u.after.Annotations, kcp.Annotations)
	found.checkFeatureGates(topologyVersionPath, gates, allowed, func(name string, enabled bool) (verdict versions.GateVerdict) {
		for _, step := range steps {
			edit := featureGateEdit{stored: featureGatesOf(kcp), from: versions.MinorOf(current), to: versions.MinorOf(step)}
			if verdict = edit.judge(name, enabled); verdict.Refused {
				verdict.Message = fmt.Sprintf("the ClusterClass gives KubeadmControlPlane %q a gate that this version cannot take: %s",
					kcp.Name, verdict.Message)
				break
			}
		}
		return verdict
	})
	return nil
}

// gatesAfterRebase returns the gates that the control plane will have under a new class: those of the class's
// template. Only core can evaluate patches, so a live gate that one of them might set counts as kept.
func (w *handlers) gatesAfterRebase(ctx context.Context, class *clusterv1.ClusterClass, live map[string]bool) (map[string]bool, error) {
	ref := class.Spec.ControlPlane.TemplateRef
	if ref.Kind != templateKind.Kind {
		return live, nil
	}
	template := &controlPlaneTemplate{}
	if err := w.uncached.Get(ctx, client.ObjectKey{Namespace: class.Namespace, Name: ref.Name}, template); err != nil {
		return nil, fmt.Errorf("reading the KubeadmControlPlaneTemplate of the ClusterClass: %w", err)
	}
	gates := map[string]bool{}
	for name, enabled := range live {
		if slices.ContainsFunc(class.Spec.Patches, func(patch clusterv1.ClusterClassPatch) bool { return maySetGate(patch, name) }) {
			gates[name] = enabled
		}
	}
	maps.Copy(gates, template.Spec.Template.Spec.KubeadmConfigSpec.ClusterConfiguration.FeatureGates)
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

// checkClassComponents judges what the class will ask of the control plane at each step of an upgrade. A class often drops a
// flag by a patch that looks at the version, so the control plane's present spec is ground only for a warning.
func (w *handlers) checkClassComponents(ctx context.Context, found *findings, u upgrade) error {
	cluster, kcp := u.after, u.kcp
	versions, err := topology.UpgradeSteps(ctx, u.class, kcp.Spec.Version, cluster.Spec.Topology.Version)
	if err != nil {
		versions = []string{cluster.Spec.Topology.Version}
	}
	desired, unevaluated := topology.ControlPlanesAt(ctx, w.uncached, cluster, versions)
	switch {
	case confine.IsLimit(unevaluated):
		found.refuse(field.Forbidden(topologyVersionPath, unevaluated.Error()))
		return nil
	case unevaluated != nil && ctx.Err() != nil:
		// On a busy manager the request can end before the class has reached a limit, and that must not let the class through.
		return unevaluated
	}
	if err := found.checkFileTemplatesOfSteps(ctx, kcp, desired); err != nil {
		return err
	}
	steps, facts := make([]components.Spec, len(versions)), versionfacts.Annotated(cluster, kcp)
	facts.Allowed = append(facts.Allowed, components.Allowed(handedDown(cluster))...)
	for i, version := range versions {
		step := kcp.DeepCopy()
		step.Spec.Version = version
		if unevaluated == nil {
			step = desired[i]
			facts.Allowed = append(facts.Allowed, components.Allowed(step.Annotations)...)
		}
		steps[i] = components.SpecOf(step)
	}
	if facts.Machines, err = w.inspector.JoinedSpecs(ctx, cluster); err != nil {
		return err
	}

	objections, reached := components.JudgeSteps(components.SpecOf(kcp), steps, facts)
	for _, objection := range objections {
		switch {
		case !objection.Refused:
			found.warn(topologyVersionPath, fmt.Sprintf("in KubeadmControlPlane %q, %s", kcp.Name, objection))
		case unevaluated != nil && !topology.IsAnswer(unevaluated):
			// An upgrade that stops half way cannot be taken back, so another try is better than a guess.
			return unevaluated
		case unevaluated != nil:
			found.warn(topologyVersionPath, fmt.Sprintf("at v%s the upgrade stops, unless the ClusterClass, which Keelson cannot evaluate, "+
				"changes this in KubeadmControlPlane %q: %s", reached, kcp.Name, objection))
		default:
			found.refuse(field.Forbidden(topologyVersionPath, fmt.Sprintf(
				"at v%s the ClusterClass gives KubeadmControlPlane %q what cannot come up: %s", reached, kcp.Name, objection)))
		}
	}
	return nil
}
