package webhooks

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/record"
)

// veleroRestoreLabel is on every object that Velero restores.
const veleroRestoreLabel = "velero.io/restore-name"

// isCopy reports whether a new control plane has what a controller or a backup tool wrote, which a manifest has not.
// Its Cluster, and any override on that, may be restored only later. The planner judges it again once that is there.
func isCopy(kcp *controlplanev1.KubeadmControlPlane) bool {
	return hasRecord(kcp) ||
		slices.Contains(kcp.Finalizers, controlplanev1.KubeadmControlPlaneFinalizer) ||
		metav1.HasLabel(kcp.ObjectMeta, veleroRestoreLabel)
}

// lastingRecord is the part of Keelson's record that a control plane has from its first pass on. The rest comes and goes.
var lastingRecord = []string{v1alpha1.OriginAnnotation, v1alpha1.AdmittedRevisionAnnotation}

func hasRecord(kcp metav1.Object) bool {
	return slices.ContainsFunc(lastingRecord, func(key string) bool { return kcp.GetAnnotations()[key] != "" })
}

// isEstablished reports whether Keelson has recorded this very object. A copy is not, until all its Machines are back.
func isEstablished(kcp metav1.Object) bool {
	return record.Read(kcp).Origin.UID == string(kcp.GetUID())
}
