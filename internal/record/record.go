// Package record reads and writes what is stored on a control plane: the planner's record in its annotations, and what
// its status reports of the last Decision.
package record

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

// Read returns the planner's record. A part that cannot be read counts as absent.
func Read(kcp metav1.Object) (r plan.Record) {
	stored := kcp.GetAnnotations()
	for _, row := range annotations {
		if text := stored[row.key]; row.part != nil && text != "" {
			row.part.read(&r, text)
		}
	}
	if len(validation.IsDNS1123Subdomain(r.NextMachine.Name)) > 0 {
		r.NextMachine = plan.NextMachine{}
	}
	// The planner compares records with ==, to which a time's zone matters.
	for _, t := range []*time.Time{
		&r.Approved.Given, &r.Expedited.Given, &r.Replacement.Started, &r.Remediation.At, &r.Arrived.Time, &r.Settled.Time,
		&r.Stop.Started, &r.Defragmentation.Started, &r.WaitingSince, &r.NextMachine.Abandoned, &r.Restore.Started, &r.WorkersArrived.Time,
		&r.Failure.At,
	} {
		*t = t.UTC()
	}
	return r
}

// Write stores the planner's record, and labels a control plane that holds or claims a slot.
func Write(kcp *metav1.ObjectMeta, r plan.Record) {
	for _, row := range annotations {
		if row.part == nil {
			continue
		}
		if text := row.part.write(&r); text != "" {
			metav1.SetMetaDataAnnotation(kcp, row.key, text)
		} else {
			delete(kcp.Annotations, row.key)
		}
	}
	if r.Claim || r.Replacement != (plan.Replacement{}) {
		metav1.SetMetaDataLabel(kcp, v1alpha1.SlotLabel, "true")
	} else {
		delete(kcp.Labels, v1alpha1.SlotLabel)
	}
}

// ParseRemediation reads the annotation that tells which remediation a Machine was created for.
func ParseRemediation(text string) plan.Remediation {
	remediation := decode[plan.Remediation](text)
	remediation.At = remediation.At.UTC()
	return remediation
}

// ParseUpdate reads the annotation with a Machine's last update in place.
func ParseUpdate(text string) plan.Update { return decode[plan.Update](text) }

// FormatUpdate writes that annotation. It is empty for no update.
func FormatUpdate(update plan.Update) string { return encode(update, plan.Update{}) }

// part turns one part of a record into text and back. The empty text stands for its zero value.
type part struct {
	read  func(r *plan.Record, text string)
	write func(r *plan.Record) string
}

func asText(field func(*plan.Record) *string) *part {
	return &part{
		read:  func(r *plan.Record, text string) { *field(r) = text },
		write: func(r *plan.Record) string { return *field(r) },
	}
}

func asJSON[T comparable](field func(*plan.Record) *T) *part {
	return &part{
		read:  func(r *plan.Record, text string) { *field(r) = decode[T](text) },
		write: func(r *plan.Record) string { return encode(*field(r), *new(T)) },
	}
}

var waitingSince = &part{
	read: func(r *plan.Record, text string) { r.WaitingSince, _ = time.Parse(time.RFC3339, text) },
	write: func(r *plan.Record) string {
		if r.WaitingSince.IsZero() {
			return ""
		}
		return r.WaitingSince.Format(time.RFC3339)
	},
}

// version is that of versionedJSON. A reader ignores fields that it does not know, so only a change of meaning raises it.
const version = 1

type versionedJSON struct {
	Version int `json:"version"`
	plan.Details
}

var versioned = &part{
	read: func(r *plan.Record, text string) {
		if stored := decode[versionedJSON](text); stored.Version == version {
			r.Details = stored.Details
		}
	},
	write: func(r *plan.Record) string {
		return encode(versionedJSON{version, r.Details}, versionedJSON{Version: version})
	},
}

func decode[T any](text string) (value T) {
	if text == "" || json.Unmarshal([]byte(text), &value) != nil {
		return *new(T)
	}
	return value
}

func encode[T comparable](value, absent T) string {
	if value == absent {
		return ""
	}
	text, _ := json.Marshal(value) // Structs of strings, numbers and times of this era always marshal.
	return string(text)
}
