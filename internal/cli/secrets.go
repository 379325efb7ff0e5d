package cli

import (
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/observe"
)

// secretNotes says which Machines booted with other content than a referenced Secret has now. A user who may not read
// Secrets gets the controller's last word on that.
func secretNotes(state *observe.State) []string {
	note := state.Observation.ChangedSecrets()
	if !state.Observation.Admitted.RefersToSecrets {
		note = conditions.GetMessage(state.KCP, v1alpha1.ReferencedSecretsCurrentCondition)
	}
	if note == "" {
		return nil
	}
	return []string{note + "."}
}
