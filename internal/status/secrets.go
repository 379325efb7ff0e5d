package status

import (
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
)

// setSecretsCurrent leaves the condition off a control plane that refers to no Secret.
func (r *Report) setSecretsCurrent() {
	if !r.observed.Admitted.RefersToSecrets {
		conditions.Delete(r.KCP, v1alpha1.ReferencedSecretsCurrentCondition)
		return
	}
	changed := r.observed.ChangedSecrets()
	r.flag(v1alpha1.ReferencedSecretsCurrentCondition, changed == "", v1alpha1.SecretsCurrentReason, v1alpha1.SecretsChangedReason, changed)
}
