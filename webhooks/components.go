package webhooks

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/topology"
	"github.com/keelson/keelson/internal/limit/confine"
	"github.com/keelson/keelson/internal/rules/components"
	"github.com/keelson/keelson/internal/rules/versionfacts"
)

// addComponents reports what package components has found in the spec at a path.
func (f *findings) addComponents(spec *field.Path, found []components.Finding) {
	for _, finding := range found {
		if path := spec.Child(finding.Path); finding.Refused {
			f.refuse(field.Forbidden(path, finding.Text()))
		} else {
			f.warn(path, finding.Text())
		}
	}
}

// tellsComponentsMore reports whether an edit changes anything that package components judges.
func tellsComponentsMore(before, after *controlplanev1.KubeadmControlPlane) bool {
	return !equality.Semantic.DeepEqual(components.SpecOf(before), components.SpecOf(after))
}

// checkComponents takes a nil cluster where there is none yet, and a nil before on a create.
func (w *controlPlaneWebhook) checkComponents(ctx context.Context, found *findings, cluster *clusterv1.Cluster, before, after *controlplanev1.KubeadmControlPlane) (err error) {
	if err := found.checkFileTemplates(ctx, before, after); err != nil {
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
	if tag := coreDNSTag(after); tag != "" && tag != coreDNSTag(before) && !leftAlone && len(facts.Machines) > 0 {
		// The version rules may have to ask the same cluster within the same budget.
		early, cancel := context.WithTimeout(ctx, budget/4)
		defer cancel()
		if facts.CoreDNS, err = w.inspector.CoreDNS(early, client.ObjectKeyFromObject(cluster)); err != nil {
			found.warn(specPath.Child("kubeadmConfigSpec", "clusterConfiguration", "dns", "imageTag"),
				"the cluster did not say in time which CoreDNS it runs: make sure that this tag is not older")
		}
	}
	found.addComponents(specPath, components.JudgeEdit(components.SpecOf(before), components.SpecOf(after), facts))
	return nil
}

func coreDNSTag(kcp *controlplanev1.KubeadmControlPlane) string {
	return kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS.ImageTag
}

// checkComponents judges what the class will ask of the control plane at each step of an upgrade. A class often drops a
// flag by a patch that looks at the version, so the control plane's present spec is ground only for a warning.
func (w *clusterWebhook) checkComponents(ctx context.Context, found *findings, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, kcp *controlplanev1.KubeadmControlPlane) error {
	versions, err := topology.UpgradeSteps(ctx, class, kcp.Spec.Version, cluster.Spec.Topology.Version)
	if err != nil {
		versions = []string{cluster.Spec.Topology.Version}
	}
	desired, unevaluated := topology.ControlPlanesAt(ctx, w.live, cluster, versions)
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
		if step.Spec.Version = version; unevaluated == nil {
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
			// Core does not let the version be lowered again, so another try is better than a guess.
			return unevaluated
		case unevaluated != nil:
			found.warn(topologyVersionPath, fmt.Sprintf("at v%s the upgrade stops, unless the ClusterClass, which Keelson cannot evaluate, changes this in KubeadmControlPlane %q: %s", reached, kcp.Name, objection))
		default:
			found.refuse(field.Forbidden(topologyVersionPath, fmt.Sprintf("at v%s the ClusterClass gives KubeadmControlPlane %q what cannot come up: %s", reached, kcp.Name, objection)))
		}
	}
	return nil
}
