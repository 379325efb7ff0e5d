// Package approval keeps the record of who approved which revision, when and why.
package approval

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// kept is as many as there are stored revisions.
const kept = 10

// MaxRevisionLength is that of a digest, which is the longest way to name a revision.
const MaxRevisionLength = 64

// Approval is one person's consent to one revision. Its JSON form is stored in an annotation, and must stay readable.
type Approval struct {
	Revision  string `json:"revision"`
	Expedited bool   `json:"expedited,omitempty"`
	// VersionOnly and WithoutSnapshot are the terms of an emergency.
	VersionOnly     bool      `json:"versionOnly,omitempty"`
	WithoutSnapshot bool      `json:"withoutSnapshot,omitempty"`
	By              string    `json:"by"`
	At              time.Time `json:"at"`
	Reason          string    `json:"reason,omitempty"`
	// Version is the control plane's version at that time, and Through its topology's, if that was further ahead.
	Version string `json:"version,omitempty"`
	Through string `json:"through,omitempty"`
	// Digest is that of the control plane's spec at that time. It is empty if the approval came ahead of its spec.
	Digest string `json:"digest,omitempty"`
}

// The terms that may follow the revision in the annotation that expedites it, each after a comma.
const (
	versionOnly     = ",version-only"
	withoutSnapshot = ",without-snapshot"
)

// Parse reads the value of the annotation that approves, or of the one that expedites. With a term that it does not know,
// the whole value is the Revision, which then names none.
func Parse(value string, expedited bool) Approval {
	revision, _, _ := strings.Cut(value, ",")
	switch terms := value[len(revision):]; terms {
	case versionOnly, withoutSnapshot, versionOnly + withoutSnapshot, withoutSnapshot + versionOnly:
		if expedited {
			return Approval{
				Revision: revision, Expedited: true,
				VersionOnly: strings.Contains(terms, versionOnly), WithoutSnapshot: strings.Contains(terms, withoutSnapshot),
			}
		}
	}
	return Approval{Revision: value, Expedited: expedited}
}

// Value returns what the approval's annotation says.
func (a Approval) Value() string {
	value := a.Revision
	if a.VersionOnly {
		value += versionOnly
	}
	if a.WithoutSnapshot {
		value += withoutSnapshot
	}
	return value
}

// Key returns the annotation that gives the approval.
func (a Approval) Key() string {
	if a.Expedited {
		return v1alpha1.ExpeditedRevisionAnnotation
	}
	return v1alpha1.ApprovedRevisionAnnotation
}

// Check refuses an approval with terms that Parse did not know.
func (a Approval) Check() error {
	if !strings.Contains(a.Revision, ",") {
		return nil
	}
	return fmt.Errorf("the annotation %s is %q, which approves nothing: give one revision, followed only in %s by %q, %q or both",
		a.Key(), a.Revision, v1alpha1.ExpeditedRevisionAnnotation, versionOnly, withoutSnapshot)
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
		a := Parse(changed(key), key == v1alpha1.ExpeditedRevisionAnnotation)
		a.Revision, a.Reason = fmt.Sprintf("%.*s", MaxRevisionLength, a.Revision), reason
		if a.Revision != "" && (len(given) == 0 || given[0].Value() != a.Value()) {
			given = append(given, a)
		}
	}
	return given
}

// Of returns the newest approval with a Value that was given through one of the two annotations.
func (l Log) Of(value string, expedited bool) (Approval, bool) {
	if i := slices.IndexFunc(l, func(a Approval) bool { return a.Value() == value && a.Expedited == expedited }); i >= 0 {
		return l[i], true
	}
	return Approval{}, false
}

// PutBack returns the earlier approval that a new one only repeats: its giver's last, set again while the spec is another.
// A GitOps tool does that whenever someone else has overwritten its annotation, and nobody has then agreed to anything anew.
func (l Log) PutBack(given Approval) (Approval, bool) {
	i := slices.IndexFunc(l, func(a Approval) bool { return a.By == given.By && a.Expedited == given.Expedited })
	if i < 0 || l[i].Value() != given.Value() || given.Digest != "" {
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
	if a.VersionOnly {
		verb += " in its version only"
	}
	if a.WithoutSnapshot {
		verb += " without a snapshot"
	}
	text := fmt.Sprintf("%s by %q at %s", verb, a.By, a.At.UTC().Format(time.RFC3339))
	if a.Reason != "" {
		text += fmt.Sprintf(": %q", a.Reason)
	}
	return text
}
