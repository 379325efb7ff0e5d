package observe

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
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

// recordVersion is that of recordJSON. A reader ignores fields that it does not know, so only a change of meaning raises it.
const recordVersion = 1

// recordJSON is the value of the record annotation.
type recordJSON struct {
	Version         int           `json:"version"`
	Digest          string        `json:"digest,omitempty"`
	Approved        plan.Approval `json:"approved,omitzero"`
	Expedited       plan.Approval `json:"expedited,omitzero"`
	Policies        plan.Names    `json:"policies,omitempty"`
	AwaitedPolicies plan.Names    `json:"awaitedPolicies,omitempty"`
	PastRestores    plan.Names    `json:"pastRestores,omitempty"`
}

// ReadRecord reads the planner's memory from a control plane's annotations. What cannot be read counts as absent.
func ReadRecord(kcp metav1.Object) plan.Record {
	annotations := kcp.GetAnnotations()
	record := plan.Record{
		Origin:          readJSON[plan.Origin](annotations[v1alpha1.OriginAnnotation]),
		Admitted:        annotations[v1alpha1.AdmittedRevisionAnnotation],
		Pending:         annotations[v1alpha1.PendingRevisionAnnotation],
		EtcdVersion:     annotations[v1alpha1.EtcdVersionAnnotation],
		Claim:           annotations[v1alpha1.SlotClaimAnnotation] == "true",
		Replacement:     readJSON[plan.Replacement](annotations[v1alpha1.ReplacementAnnotation]),
		Arrived:         readJSON[plan.Since](annotations[v1alpha1.ArrivedAnnotation]),
		Settled:         readJSON[plan.Since](annotations[v1alpha1.SettledAnnotation]),
		Stop:            readJSON[plan.Stop](annotations[v1alpha1.StoppingAnnotation]),
		Restore:         readJSON[plan.Restore](annotations[v1alpha1.RestoreAnnotation]),
		Defragmentation: readJSON[plan.Defragmentation](annotations[v1alpha1.DefragmentingAnnotation]),
		Remediation:     readRemediation(annotations[controlplanev1.RemediationInProgressAnnotation]),
	}
	if rest := readJSON[recordJSON](annotations[v1alpha1.RecordAnnotation]); rest.Version == recordVersion {
		record.Digest, record.Approved, record.Expedited = rest.Digest, rest.Approved, rest.Expedited
		record.Policies, record.AwaitedPolicies, record.PastRestores = rest.Policies, rest.AwaitedPolicies, rest.PastRestores
	}
	record.Approved.Given, record.Expedited.Given = record.Approved.Given.UTC(), record.Expedited.Given.UTC()
	record.Replacement.Started, record.Arrived.Time, record.Settled.Time = record.Replacement.Started.UTC(), record.Arrived.Time.UTC(), record.Settled.Time.UTC()
	record.Stop.Started, record.Defragmentation.Started = record.Stop.Started.UTC(), record.Defragmentation.Started.UTC()
	if since, err := time.Parse(time.RFC3339, annotations[v1alpha1.WaitingSinceAnnotation]); err == nil {
		record.WaitingSince = since.UTC()
	}
	if next := readJSON[plan.NextMachine](annotations[v1alpha1.NextMachineAnnotation]); len(validation.IsDNS1123Subdomain(next.Name)) == 0 {
		next.Abandoned = next.Abandoned.UTC()
		record.NextMachine = next
	}
	return record
}

func readJSON[Part any](text string) Part {
	var part, none Part
	if text == "" || json.Unmarshal([]byte(text), &part) != nil {
		return none
	}
	return part
}

func readRemediation(text string) plan.Remediation {
	stored := readJSON[remediationJSON](text)
	return plan.Remediation{Machine: stored.Machine, At: stored.Timestamp.UTC(), Retries: stored.RetryCount}
}

// WriteRecord puts the planner's memory into a control plane's annotations, and labels one that holds or claims a slot.
func WriteRecord(kcp *controlplanev1.KubeadmControlPlane, record plan.Record) {
	set := func(key, value string, present bool) {
		if present {
			metav1.SetMetaDataAnnotation(&kcp.ObjectMeta, key, value)
		} else {
			delete(kcp.Annotations, key)
		}
	}
	if record.Claim || record.Replacement != (plan.Replacement{}) {
		metav1.SetMetaDataLabel(&kcp.ObjectMeta, v1alpha1.SlotLabel, "true")
	} else {
		delete(kcp.Labels, v1alpha1.SlotLabel)
	}
	// Structs of strings, numbers and times of this era always marshal.
	origin, _ := json.Marshal(record.Origin)
	replacement, _ := json.Marshal(record.Replacement)
	arrived, _ := json.Marshal(record.Arrived)
	settled, _ := json.Marshal(record.Settled)
	stop, _ := json.Marshal(record.Stop)
	restore, _ := json.Marshal(record.Restore)
	defragmentation, _ := json.Marshal(record.Defragmentation)
	next, _ := json.Marshal(record.NextMachine)
	remediation, _ := json.Marshal(remediationJSON{record.Remediation.Machine, record.Remediation.At, record.Remediation.Retries})
	rest := recordJSON{recordVersion, record.Digest, record.Approved, record.Expedited, record.Policies, record.AwaitedPolicies, record.PastRestores}
	encodedRest, _ := json.Marshal(rest)
	set(v1alpha1.RecordAnnotation, string(encodedRest), rest != recordJSON{Version: recordVersion})
	set(v1alpha1.OriginAnnotation, string(origin), record.Origin != plan.Origin{})
	set(v1alpha1.SlotClaimAnnotation, "true", record.Claim)
	set(v1alpha1.NextMachineAnnotation, string(next), record.NextMachine != plan.NextMachine{})
	set(v1alpha1.StoppingAnnotation, string(stop), record.Stop != plan.Stop{})
	set(v1alpha1.RestoreAnnotation, string(restore), record.Restore != plan.Restore{})
	set(v1alpha1.DefragmentingAnnotation, string(defragmentation), record.Defragmentation != plan.Defragmentation{})
	set(v1alpha1.ArrivedAnnotation, string(arrived), record.Arrived != plan.Since{})
	set(v1alpha1.SettledAnnotation, string(settled), record.Settled != plan.Since{})
	set(v1alpha1.AdmittedRevisionAnnotation, record.Admitted, record.Admitted != "")
	set(v1alpha1.EtcdVersionAnnotation, record.EtcdVersion, record.EtcdVersion != "")
	set(v1alpha1.PendingRevisionAnnotation, record.Pending, record.Pending != "")
	set(v1alpha1.ReplacementAnnotation, string(replacement), record.Replacement != plan.Replacement{})
	set(v1alpha1.WaitingSinceAnnotation, record.WaitingSince.Format(time.RFC3339), !record.WaitingSince.IsZero())
	set(controlplanev1.RemediationInProgressAnnotation, string(remediation), record.Remediation != plan.Remediation{})
}
