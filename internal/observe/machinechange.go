package observe

import (
	"maps"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// MachineChangesPlan reports whether an update of a Machine changes what the planner or upkeep reads, or the version
// that Cluster API waits for. Before is nil for a create, and after for a delete.
func MachineChangesPlan(kcp *controlplanev1.KubeadmControlPlane, before, after *clusterv1.Machine) bool {
	if before == nil || after == nil {
		return true
	}
	type facts struct {
		planned            plan.Machine
		generation         int64
		initialization     clusterv1.MachineInitializationStatus
		nodeReady, kubelet string
	}
	read := func(machine *clusterv1.Machine) facts {
		return facts{
			planMachine(kcp, revision.Machine{Machine: machine}, time.Time{}), machine.Generation, machine.Status.Initialization,
			conditions.GetReason(machine, clusterv1.MachineNodeReadyCondition), ptr.Deref(machine.Status.NodeInfo, corev1.NodeSystemInfo{}).KubeletVersion,
		}
	}
	return !maps.Equal(before.Labels, after.Labels) || !maps.Equal(before.Annotations, after.Annotations) ||
		!reflect.DeepEqual(before.OwnerReferences, after.OwnerReferences) || !reflect.DeepEqual(read(before), read(after))
}
