package webhooks

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/internal/repair/workergate"
)

// pauseWaitingWorkers sees the edits of a MachineDeployment that waits at the gates. It fails closed, or a change that came
// while Keelson was down would replace every worker.
func (w *handlers) pauseWaitingWorkers(_ context.Context, request admission.Request) admission.Response {
	stored, asked, options := &clusterv1.MachineDeployment{}, &clusterv1.MachineDeployment{}, metav1.UpdateOptions{}
	if err := errors.Join(w.decode(request, stored, asked), json.Unmarshal(request.Options.Raw, &options)); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	admitted := asked.DeepCopy()
	waits, err := workergate.Admit(stored, admitted, options.FieldManager)
	// Both sides are encoded alike, so that the patch leaves alone the fields which a later Cluster API adds.
	before, beforeErr := json.Marshal(asked)
	after, afterErr := json.Marshal(admitted)
	if err := errors.Join(err, beforeErr, afterErr); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	response := admission.PatchResponseFromRaw(before, after)
	unpauses := workergate.PausedByKeelson(stored) && workergate.PausedByKeelson(asked) && !ptr.Deref(asked.Spec.Paused, false)
	if waits && (unpauses || workergate.Template(stored) != workergate.Template(asked)) {
		return response.WithWarnings("this MachineDeployment is paused until its cluster's gates let the change through: " +
			"kubectl keelson status " + asked.Spec.ClusterName + " says what it waits for")
	}
	return response
}
