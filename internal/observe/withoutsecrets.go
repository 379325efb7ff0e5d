package observe

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/revision"
)

// reportedName returns the manager's name for a spec that it has seen, since the Secrets decide whether a name has a suffix.
func reportedName(state *State) string {
	pending := state.Observation.Record.Pending
	if state.KCP.Status.ObservedGeneration == state.KCP.Generation && revision.ShortName(pending) == revision.ShortName(state.Spec.Name) {
		return pending
	}
	return state.Spec.Name
}

// historyFromMachines stands in for the revision Secrets. It takes the record's word for which revision is admitted,
// and the content of each from the spec or from its newest Machine. That is good for a forecast, and not for a step.
func historyFromMachines(state *State) (history revision.History) {
	owner := metav1.NewControllerRef(state.KCP, controlplanev1.GroupVersion.WithKind("KubeadmControlPlane"))
	add := func(name string, content revision.Revision) {
		if _, known := history.Find(name); known || name == "" {
			return
		}
		content = content.WithName(name)
		if name == state.Spec.Name {
			content = state.Spec
		}
		unread := &corev1.Secret{}
		unread.Name, unread.OwnerReferences = revision.SecretName(state.KCP.Name, name), []metav1.OwnerReference{*owner}
		history = append(history, revision.Stored{Revision: content, Secret: unread})
	}
	for _, m := range slices.Backward(state.Machines) {
		add(m.Revision(), revision.Recover(state.KCP, m))
	}
	admitted := state.Observation.Record.Admitted
	add(admitted, revision.Revision{})
	if first, found := history.Find(admitted); found {
		history = append(revision.History{first}, slices.DeleteFunc(history, func(s revision.Stored) bool { return s.Name == admitted })...)
	}
	return history
}
