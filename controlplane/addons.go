package controlplane

import (
	"cmp"
	"context"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/rules/components"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/status"
)

func (r *actor) updateAddons(ctx context.Context) error {
	wrote, err := upstream.UpdateAddons(ctx, r.state.Workload.Client, r.state.Effective)
	if wrote && err == nil {
		r.tell(ctx, "UpdateAddons", "Updated kube-proxy or CoreDNS to follow the control plane")
	}
	return err
}

// describeAddons words a failure for the status. The error itself goes only to the log, since it can quote the Corefile.
func (r *actor) describeAddons(ctx context.Context, addons *upstream.AddonError) (failure status.AddonFailure) {
	log.FromContext(ctx).Error(addons, "Could not update an add-on")
	const seeLog = "the manager's log has the cause"
	var parts []string
	if addons.KubeProxy != nil {
		failure.Reason, parts = v1alpha1.KubeProxyUpdateFailedReason, append(parts, "kube-proxy could not be updated: "+seeLog)
	}
	if addons.CoreDNS != nil {
		running, _ := versionfacts.CoreDNSTag(ctx, r.state.Workload.Client) // With no tag there is no cause to give.
		cause := components.JudgeCoreDNS(running, r.state.Effective.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS.ImageTag).Message
		failure.Reason, parts = v1alpha1.CoreDNSUpdateFailedReason, append(parts, "CoreDNS could not be updated: "+cmp.Or(cause, seeLog))
	}
	failure.Message = strings.Join(parts, ". ")
	return failure
}
