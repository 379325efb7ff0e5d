// Package policy turns a RolloutPolicy into plain values, and answers when its windows are open.
package policy

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson/keelson/api/v1alpha1"
)

// Policy is a parsed RolloutPolicy. A zero limit is no limit.
type Policy struct {
	Name string
	Scope
	Start            v1alpha1.Start
	Windows          []Window
	MaxConcurrent    int
	Soak             time.Duration
	ProgressDeadline time.Duration
	Freezes          []Freeze
	// After names the policy of the earlier stage, if there is one.
	After           string
	Bake            time.Duration
	Restricted      bool
	ProtectDeletion bool
	Removal         Removal
}

// Parse reads a RolloutPolicy. Its Scope is usable even with errors.
func Parse(object *v1alpha1.RolloutPolicy) (Policy, field.ErrorList) {
	spec, path := object.Spec, field.NewPath("spec")
	scope, errs := parseScope(spec.ClusterSelector, spec.NamespaceSelector)
	p := Policy{Name: object.Name, Scope: scope, Start: spec.Start, Restricted: spec.Restricted, ProtectDeletion: spec.ProtectDeletion}
	if spec.MaxConcurrent != nil {
		p.MaxConcurrent = int(*spec.MaxConcurrent)
	}
	if spec.Soak != "" {
		p.Soak = parseDuration(spec.Soak, 0, path.Child("soak"), &errs)
	}
	if spec.ProgressDeadline != "" {
		p.ProgressDeadline = parseDuration(spec.ProgressDeadline, time.Second, path.Child("progressDeadline"), &errs)
	}
	if p.ProgressDeadline > 0 && p.ProgressDeadline <= p.Soak {
		errs = append(errs, field.Invalid(path.Child("progressDeadline"), spec.ProgressDeadline, "includes the soak, so every replacement would stall; make it longer than spec.soak"))
	}
	for i, window := range spec.Windows {
		p.Windows = append(p.Windows, parseWindow(window, path.Child("windows").Index(i), &errs))
	}
	for i, freeze := range spec.Freezes {
		p.Freezes = append(p.Freezes, parseFreeze(freeze, path.Child("freezes").Index(i), &errs))
	}
	if after := spec.After; after != nil {
		if p.After = after.Policy; after.Bake != "" {
			p.Bake = parseDuration(after.Bake, 0, path.Child("after", "bake"), &errs)
		}
	}
	p.Removal = parseRemoval(spec.Removal, path.Child("removal"), &errs)
	return p, errs
}

func parseDuration(text v1alpha1.Duration, least time.Duration, path *field.Path, errs *field.ErrorList) time.Duration {
	duration, err := time.ParseDuration(string(text))
	switch {
	case err != nil:
		*errs = append(*errs, field.Invalid(path, text, "is not a duration; write a number with h, m or s, such as 90m or 48h"))
	case duration < least:
		*errs = append(*errs, field.Invalid(path, text, fmt.Sprintf("is too short; use at least %s", least)))
	default:
		return duration
	}
	return 0
}

// Overdue reports whether a replacement is past the deadline. A zero start is no replacement.
func (p Policy) Overdue(started, now time.Time) bool {
	return p.ProgressDeadline > 0 && !started.IsZero() && !now.Before(started.Add(p.ProgressDeadline))
}
