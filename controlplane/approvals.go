package controlplane

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/record/approval"
)

// announceApproval gives one event for the newest approval. The event's name comes from the approval, so a new process
// that tries again makes no second one. Events are kept for an hour by default, and an older approval is no news.
func (r *reconciler) announceApproval(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, announced *approval.Approval) {
	approvals := approval.Read(kcp.Annotations)
	if len(approvals) == 0 || approvals[0] == *announced || r.clock.Since(approvals[0].At) > time.Hour {
		return
	}
	newest := approvals[0]
	reason, message := "Approved", fmt.Sprintf("Revision %q was %s", newest.Revision, newest)
	if newest.Expedited {
		reason = "Expedited"
	}
	err := r.writeEvent(ctx, kcp, fmt.Sprintf("%.8x", sha256.Sum256([]byte(message))), corev1.EventTypeNormal, reason, message)
	if err == nil {
		log.FromContext(ctx).Info(message, "reason", reason)
	}
	if client.IgnoreAlreadyExists(err) == nil {
		*announced = newest
	}
}
