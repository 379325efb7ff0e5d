package status

import (
	"fmt"

	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

// AddonFailure says which add-on could not be updated, and why. The zero value is none.
type AddonFailure struct{ Reason, Message string }

// setWarnings sets the conditions that are there only while something is amiss, or while a policy asks for snapshots.
func (r *Report) setWarnings() {
	if plan.Does[plan.UpdateAddons](r.pass.Step) {
		r.warn(v1alpha1.AddonUpdateFailedCondition, r.pass.Addons.Reason, r.pass.Addons.Message)
	}
	switch snapshots := r.observed.SnapshotHealth(); {
	case r.observed.EtcdPolicyUnreadable != "" || r.observed.Deleting:
	case snapshots.Reason == "":
		conditions.Delete(r.KCP, v1alpha1.SnapshotCurrentCondition)
	case snapshots.Reason == v1alpha1.SnapshotTakenReason:
		set(r.KCP, v1alpha1.SnapshotCurrentCondition, isTrue, snapshots.Reason, snapshots.Message)
	default:
		set(r.KCP, v1alpha1.SnapshotCurrentCondition, isFalse, snapshots.Reason, snapshots.Message)
	}
	r.setRestorable()
	expiry := r.observed.ExpiryWarning()
	r.warn(v1alpha1.CertificatesExpiringCondition, expiry.Reason, expiry.Message)
	if r.observed.Reachable {
		var wrong []string
		for _, name := range r.observed.Certificates.Wrong {
			wrong = append(wrong, plan.DescribeWrongAuthority(name))
		}
		r.warn(v1alpha1.WrongAuthorityCondition, v1alpha1.NotTrustedReason, sentences(wrong...))
	}
	var stranded []string
	for _, m := range r.observed.Stranded() {
		stranded = append(stranded, fmt.Sprintf("Machine %s is in %q", m.Name, m.FailureDomain))
	}
	r.warn(v1alpha1.FailureDomainWithdrawnCondition, v1alpha1.DomainNotOfferedReason, when(len(stranded) > 0, sentences(append(stranded,
		"The Cluster no longer offers the control plane such a failure domain: "+
			"offer it again, or delete one Machine at a time to have it made anew in another")...)))
}

// setRestorable leaves the condition as it is while nothing is known, so that a start of the manager writes nothing.
func (r *Report) setRestorable() {
	switch reason, message := r.observed.Restorability(); {
	case r.observed.EtcdPolicyUnreadable != "" || r.observed.Deleting:
	case r.observed.EtcdPolicy.Snapshots == nil:
		conditions.Delete(r.KCP, v1alpha1.RestorableCondition)
	case reason == v1alpha1.RestorableReason:
		set(r.KCP, v1alpha1.RestorableCondition, isTrue, reason, message)
	case reason != "":
		set(r.KCP, v1alpha1.RestorableCondition, isFalse, reason, message)
	}
}

func (r *Report) warn(conditionType, reason, message string) {
	if message == "" {
		conditions.Delete(r.KCP, conditionType)
		return
	}
	set(r.KCP, conditionType, isTrue, reason, message)
}

// setSecretsCurrent leaves the condition off a control plane that refers to no Secret.
func (r *Report) setSecretsCurrent() {
	if !r.observed.Admitted.RefersToSecrets {
		conditions.Delete(r.KCP, v1alpha1.ReferencedSecretsCurrentCondition)
		return
	}
	changed := r.observed.ChangedSecrets()
	r.flag(v1alpha1.ReferencedSecretsCurrentCondition, changed == "", v1alpha1.SecretsCurrentReason, v1alpha1.SecretsChangedReason, changed)
}
