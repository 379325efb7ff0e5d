package controlplane

import (
	"cmp"
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/rules/components"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/status"
)

func (r *reconciler) updateAddons(ctx context.Context, state *observe.State) error {
	wrote, err := upstream.UpdateAddons(ctx, state.Workload.Client, state.Effective)
	if wrote && err == nil {
		r.event(ctx, state.KCP, corev1.EventTypeNormal, "UpdateAddons", "Updated kube-proxy or CoreDNS to follow the control plane")
	}
	return err
}

// addonFailure words a step's error for the status, if it is an add-on's. The error itself goes only to the log,
// since it can quote the Corefile.
func addonFailure(ctx context.Context, state *observe.State, err error) (failure status.AddonFailure, found bool) {
	addons, found := errors.AsType[*upstream.AddonError](err)
	if !found {
		return failure, false
	}
	log.FromContext(ctx).Error(err, "Could not update an add-on")
	const seeLog = "the manager's log has the cause"
	var parts []string
	if addons.KubeProxy != nil {
		failure.Reason, parts = v1alpha1.KubeProxyUpdateFailedReason, append(parts, "kube-proxy could not be updated: "+seeLog)
	}
	if addons.CoreDNS != nil {
		running, _ := versionfacts.CoreDNSTag(ctx, state.Workload.Client) // With no tag there is no cause to give.
		cause := components.JudgeCoreDNS(running, state.Effective.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS.ImageTag).Message
		failure.Reason, parts = v1alpha1.CoreDNSUpdateFailedReason, append(parts, "CoreDNS could not be updated: "+cmp.Or(cause, seeLog))
	}
	failure.Message = strings.Join(parts, ". ")
	return failure, true
}
