package observe

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

// remediationJSON is the form that upstream reads and writes, so that a swap loses no retry count.
type remediationJSON struct {
	Machine    string    `json:"machine"`
	Timestamp  time.Time `json:"timestamp"`
	RetryCount int       `json:"retryCount"`
}

// ReadRecord reads the planner's memory from a control plane's annotations. What cannot be read counts as absent.
func ReadRecord(kcp metav1.Object) plan.Record {
	annotations := kcp.GetAnnotations()
	record := plan.Record{
		Admitted:    annotations[v1alpha1.AdmittedRevisionAnnotation],
		Pending:     annotations[v1alpha1.PendingRevisionAnnotation],
		Remediation: readRemediation(annotations[controlplanev1.RemediationInProgressAnnotation]),
	}
	var replacement plan.Replacement
	if json.Unmarshal([]byte(annotations[v1alpha1.ReplacementAnnotation]), &replacement) == nil {
		replacement.Started = replacement.Started.UTC()
		record.Replacement = replacement
	}
	if since, err := time.Parse(time.RFC3339, annotations[v1alpha1.WaitingSinceAnnotation]); err == nil {
		record.WaitingSince = since.UTC()
	}
	return record
}

func readRemediation(text string) plan.Remediation {
	var stored remediationJSON
	if json.Unmarshal([]byte(text), &stored) != nil {
		return plan.Remediation{}
	}
	return plan.Remediation{Machine: stored.Machine, At: stored.Timestamp.UTC(), Retries: stored.RetryCount}
}

// WriteRecord puts the planner's memory into a control plane's annotations.
func WriteRecord(kcp *controlplanev1.KubeadmControlPlane, record plan.Record) {
	set := func(key, value string, present bool) {
		if present {
			metav1.SetMetaDataAnnotation(&kcp.ObjectMeta, key, value)
		} else {
			delete(kcp.Annotations, key)
		}
	}
	// Structs of strings, numbers and times of this era always marshal.
	replacement, _ := json.Marshal(record.Replacement)
	remediation, _ := json.Marshal(remediationJSON{record.Remediation.Machine, record.Remediation.At, record.Remediation.Retries})
	set(v1alpha1.AdmittedRevisionAnnotation, record.Admitted, record.Admitted != "")
	set(v1alpha1.PendingRevisionAnnotation, record.Pending, record.Pending != "")
	set(v1alpha1.ReplacementAnnotation, string(replacement), record.Replacement != plan.Replacement{})
	set(v1alpha1.WaitingSinceAnnotation, record.WaitingSince.Format(time.RFC3339), !record.WaitingSince.IsZero())
	set(controlplanev1.RemediationInProgressAnnotation, string(remediation), record.Remediation != plan.Remediation{})
}
