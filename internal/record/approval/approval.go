// Package approval keeps the record of who approved which revision, when and why.
package approval

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// kept is as many as there are stored revisions.
const kept = 10

// MaxRevisionLength is that of a digest, which is the longest way to name a revision.
const MaxRevisionLength = 64

// Approval is one person's consent to one revision. Its JSON form is stored in an annotation, and must stay readable.
type Approval struct {
	Revision  string    `json:"revision"`
	Expedited bool      `json:"expedited,omitempty"`
	By        string    `json:"by"`
	At        time.Time `json:"at"`
	Reason    string    `json:"reason,omitempty"`
	// Version is the control plane's version at that time, and Through its topology's, if that was further ahead.
	Version string `json:"version,omitempty"`
	Through string `json:"through,omitempty"`
	// Digest is that of the control plane's spec at that time. It is empty if the approval came ahead of its spec.
	Digest string `json:"digest,omitempty"`
}

// Log is the last approvals, the newest first.
type Log []Approval

// Read returns the log in an object's annotations. One that cannot be read counts as empty.
func Read(annotations map[string]string) Log {
	var log Log
	if text := annotations[v1alpha1.ApprovalsAnnotation]; text == "" || json.Unmarshal([]byte(text), &log) != nil {
		return nil
	}
	return log
}

// Given returns the approvals that an edit of some annotations gives, with their revision and reason.
func Given(before, after map[string]string) (given Log) {
	changed := func(key string) string {
		if before[key] == after[key] {
			return ""
		}
		return after[key]
	}
	// Both are bounded, so that ten approvals always fit in an annotation.
	reason := fmt.Sprintf("%.500s", changed(v1alpha1.ApprovalReasonAnnotation))
	for _, key := range []string{v1alpha1.ExpeditedRevisionAnnotation, v1alpha1.ApprovedRevisionAnnotation} {
		revision := fmt.Sprintf("%.*s", MaxRevisionLength, changed(key))
		if revision != "" && (len(given) == 0 || given[0].Revision != revision) {
			given = append(given, Approval{Revision: revision, Expedited: key == v1alpha1.ExpeditedRevisionAnnotation, Reason: reason})
		}
	}
	return given
}

// Of returns the newest approval of a revision that was given through one of the two annotations.
func (l Log) Of(revision string, expedited bool) (Approval, bool) {
	if i := slices.IndexFunc(l, func(a Approval) bool { return a.Revision == revision && a.Expedited == expedited }); i >= 0 {
		return l[i], true
	}
	return Approval{}, false
}

// PutBack returns the earlier approval that a new one only repeats: its giver's last, set again while the spec is another.
// A GitOps tool does that whenever someone else has overwritten its annotation, and nobody has then agreed to anything anew.
func (l Log) PutBack(given Approval) (Approval, bool) {
	i := slices.IndexFunc(l, func(a Approval) bool { return a.By == given.By && a.Expedited == given.Expedited })
	if i < 0 || l[i].Revision != given.Revision || given.Digest != "" {
		return Approval{}, false
	}
	return l[i], true
}

// Encode returns the annotation's value, without the oldest approvals.
func (l Log) Encode() string {
	text, _ := json.Marshal(l[:min(len(l), kept)]) // Strings and times of this era always marshal.
	return string(text)
}

// String says who approved, when and why. The user's name and the reason are quoted, since both are other people's text.
func (a Approval) String() string {
	verb := "approved"
	if a.Expedited {
		verb = "expedited"
	}
	text := fmt.Sprintf("%s by %q at %s", verb, a.By, a.At.UTC().Format(time.RFC3339))
	if a.Reason != "" {
		text += fmt.Sprintf(": %q", a.Reason)
	}
	return text
}
