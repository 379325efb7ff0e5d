package upstream

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/validation"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	runtimev1 "sigs.k8s.io/cluster-api/api/runtime/v1beta2"

	"github.com/keelson/keelson/internal/record"
)

// machineFacts are the annotations that state a fact about one Machine, on which the planner acts. From the spec they would
// reach every Machine, each replacement too, and get past every gate.
var machineFacts = append([]string{
	clusterv1.MachineCertificatesExpiryDateAnnotation,
	clusterv1.RemediateMachineAnnotation,
	clusterv1.UpdateInProgressAnnotation,
	clusterv1.TemplateClonedFromNameAnnotation,
	clusterv1.TemplateClonedFromGroupKindAnnotation,
	controlplanev1.RemediationForAnnotation,
	runtimev1.PendingHooksAnnotation,
}, record.Keys(record.OnMachine)...)

// withoutMachineFacts returns a shallow copy of a control plane whose spec hands none of them down, nor more than a Machine has room for.
func withoutMachineFacts(kcp *controlplanev1.KubeadmControlPlane) *controlplanev1.KubeadmControlPlane {
	filtered := *kcp
	handedDown := &filtered.Spec.MachineTemplate.ObjectMeta
	handedDown.Annotations = maps.Clone(handedDown.Annotations)
	maps.DeleteFunc(handedDown.Annotations, func(key, _ string) bool { return slices.Contains(machineFacts, key) })
	leaveRoom(handedDown.Annotations)
	return &filtered
}

// ownRoom is for the annotations that Keelson, Cluster API and the infrastructure provider put on a Machine.
const ownRoom = 4 << 10

// leaveRoom drops the largest annotations until a Machine could be made with the rest. Admission refuses a spec that
// needs this, but one may have been stored before it did.
func leaveRoom(annotations map[string]string) {
	excess := ownRoom - validation.TotalAnnotationSizeLimitB
	for key, value := range annotations {
		excess += len(key) + len(value)
	}
	largestFirst := slices.Sorted(maps.Keys(annotations))
	slices.SortStableFunc(largestFirst, func(a, b string) int { return len(annotations[b]) - len(annotations[a]) })
	for _, key := range largestFirst {
		if excess <= 0 {
			return
		}
		excess -= len(key) + len(annotations[key])
		delete(annotations, key)
	}
}
