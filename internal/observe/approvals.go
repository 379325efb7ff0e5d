package observe

import (
	"context"

	"github.com/blang/semver/v4"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record/approval"
	"github.com/keelson/keelson/internal/revision"
)

// givenApproval reads one of the two annotations that approve, together with what the webhook noted when it was set.
func givenApproval(kcp *controlplanev1.KubeadmControlPlane, key string) plan.Approval {
	named := kcp.Annotations[key]
	if named == "" || len(named) > approval.MaxRevisionLength {
		return plan.Approval{}
	}
	noted, _ := approval.Read(kcp.Annotations).Of(named, key == v1alpha1.ExpeditedRevisionAnnotation)
	return plan.Approval{Revision: named, Digest: noted.Digest, Given: noted.At.UTC()}
}

// approvedChain returns the upgrade that the newest approval began, if it began one.
func (s *State) approvedChain() plan.UpgradeChain {
	log := approval.Read(s.KCP.Annotations)
	if len(log) == 0 {
		return plan.UpgradeChain{}
	}
	newest := log[0]
	from, fromErr := semver.ParseTolerant(newest.Version)
	through, throughErr := semver.ParseTolerant(newest.Through)
	if fromErr != nil || throughErr != nil {
		return plan.UpgradeChain{}
	}
	first := s.named(s.Spec.AtVersion(newest.Version))
	return plan.UpgradeChain{
		Approved:  newest.Revision,
		FirstStep: plan.Revision{Name: first.Name, Digest: first.Digest(), Version: from},
		Through:   through,
	}
}

// SpecRevision returns the revision of a control plane's spec under its short name, with its template if that exists.
func (o *Observer) SpecRevision(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) revision.Revision {
	template, _ := o.template(ctx, &State{KCP: kcp}, kcp.Spec.MachineTemplate.Spec.InfrastructureRef)
	return revision.Of(kcp).WithTemplate(template)
}
