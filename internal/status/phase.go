package status

import (
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

// PhaseOf reads back from a control plane's conditions the phase of the Decision that they render.
func PhaseOf(kcp *controlplanev1.KubeadmControlPlane) plan.Phase {
	return plan.PhaseOf(conditions.IsTrue(kcp, v1alpha1.RolloutStalledCondition), conditions.IsTrue(kcp, clusterv1.RollingOutCondition), conditions.IsTrue(kcp, v1alpha1.RolloutHeldCondition))
}
