package status

import (
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
)

// Phase sums up where a control plane stands in its rollout.
type Phase string

// The values of Phase.
const (
	Current Phase = "current"
	Held    Phase = "held"
	Rolling Phase = "rolling"
	Stalled Phase = "stalled"
)

// PhaseOf reads the phase from a control plane's conditions.
func PhaseOf(kcp *controlplanev1.KubeadmControlPlane) Phase {
	switch {
	case conditions.IsTrue(kcp, v1alpha1.RolloutStalledCondition):
		return Stalled
	case conditions.IsTrue(kcp, clusterv1.RollingOutCondition):
		return Rolling
	case conditions.IsTrue(kcp, v1alpha1.RolloutHeldCondition):
		return Held
	}
	return Current
}
