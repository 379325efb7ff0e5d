package observe

import (
	"github.com/blang/semver/v4"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/approval"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// approvedChain returns the upgrade that the newest approval began, unless that approval has been taken back.
func approvedChain(kcp *controlplanev1.KubeadmControlPlane) plan.UpgradeChain {
	log := approval.Read(kcp.Annotations)
	if len(log) == 0 {
		return plan.UpgradeChain{}
	}
	newest := log[0]
	from, fromErr := semver.ParseTolerant(newest.Version)
	through, throughErr := semver.ParseTolerant(newest.Through)
	stands := newest.Revision == kcp.Annotations[v1alpha1.ApprovedRevisionAnnotation] || newest.Revision == kcp.Annotations[v1alpha1.ExpeditedRevisionAnnotation]
	if fromErr != nil || throughErr != nil || !stands {
		return plan.UpgradeChain{}
	}
	return plan.UpgradeChain{From: from, Through: through, Unchanged: revision.Of(kcp).AtVersion(newest.Version).Name == newest.Revision}
}
