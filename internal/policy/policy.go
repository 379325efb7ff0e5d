// Package policy turns a RolloutPolicy into plain values, and answers when its windows are open.
package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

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
	Tolerate        int
	Workers         bool
	InPlace         v1alpha1.InPlace
	Restricted      bool
	ProtectDeletion bool
	Removal         Removal
}

// Parse reads a RolloutPolicy. Its Scope is usable even with errors.
func Parse(object *v1alpha1.RolloutPolicy) (Policy, field.ErrorList) {
	spec, path := object.Spec, field.NewPath("spec")
	var in parser
	p := Policy{
		Name: object.Name, Start: spec.Start, Restricted: spec.Restricted, ProtectDeletion: spec.ProtectDeletion, Workers: spec.Workers,
		InPlace:          spec.InPlace,
		MaxConcurrent:    int(ptr.Deref(spec.MaxConcurrent, 0)),
		Scope:            in.scope(spec.ClusterSelector, spec.NamespaceSelector),
		Soak:             in.optionalDuration(spec.Soak, 0, path.Child("soak")),
		ProgressDeadline: in.optionalDuration(spec.ProgressDeadline, time.Second, path.Child("progressDeadline")),
	}
	if p.ProgressDeadline > 0 && p.ProgressDeadline <= p.Soak {
		in.refuse(path.Child("progressDeadline"), spec.ProgressDeadline,
			"includes the soak, so every replacement would stall; make it longer than spec.soak")
	}
	for i, window := range spec.Windows {
		p.Windows = append(p.Windows, in.window(window, path.Child("windows").Index(i)))
	}
	for i, freeze := range spec.Freezes {
		p.Freezes = append(p.Freezes, in.freeze(freeze, path.Child("freezes").Index(i)))
	}
	if after := spec.After; after != nil {
		p.After, p.Tolerate = after.Policy, max(0, int(after.Tolerate))
		p.Bake = in.optionalDuration(after.Bake, 0, path.Child("after", "bake"))
	}
	p.Removal.StopAPIServer = spec.Removal.StopAPIServer
	p.Removal.Delay = in.optionalDuration(spec.Removal.Delay, 0, path.Child("removal", "delay"))
	if p.Removal.Delay > longestDelay {
		in.refuse(path.Child("removal", "delay"), spec.Removal.Delay, "would hold up every repair for that long; use at most 1h")
	}
	return p, in.errs
}

// parser collects what is wrong with the fields that its methods read.
type parser struct{ errs field.ErrorList }

func (in *parser) refuse(path *field.Path, value any, problem string) {
	in.errs = append(in.errs, field.Invalid(path, value, problem))
}

func (in *parser) duration(text v1alpha1.Duration, least time.Duration, path *field.Path) time.Duration {
	duration, err := time.ParseDuration(string(text))
	if err != nil {
		in.refuse(path, text, "is not a duration; write a number with h, m or s, such as 90m or 48h")
	} else if duration < least {
		in.refuse(path, text, "is too short; use at least "+least.String())
		return 0
	}
	return duration
}

func (in *parser) optionalDuration(text v1alpha1.Duration, least time.Duration, path *field.Path) time.Duration {
	if text == "" {
		return 0
	}
	return in.duration(text, least, path)
}

// Overdue reports whether a replacement is past the deadline. A zero start is no replacement.
func (p Policy) Overdue(started, now time.Time) bool {
	return p.ProgressDeadline > 0 && !started.IsZero() && !now.Before(started.Add(p.ProgressDeadline))
}

// longestDelay bounds what a typo can cost, since a repair waits for the delay too.
const longestDelay = time.Hour

// Removal is how a Machine leaves. The zero value is as quickly as is safe.
type Removal struct {
	Delay         time.Duration
	StopAPIServer bool
}

// RemovalOf combines some policies: the longest delay counts, and any one can ask for the stop.
func RemovalOf(policies []Policy) (removal Removal) {
	for _, p := range policies {
		removal = Removal{Delay: max(removal.Delay, p.Removal.Delay), StopAPIServer: removal.StopAPIServer || p.Removal.StopAPIServer}
	}
	return removal
}

// InPlaceOf combines some policies: any one can ask for updates in place, and Require outweighs Prefer. It also names that policy.
func InPlaceOf(policies []Policy) (mode v1alpha1.InPlace, by string) {
	for _, p := range policies {
		if p.InPlace != "" && mode != v1alpha1.InPlaceRequire {
			mode, by = p.InPlace, p.Name
		}
	}
	return mode, by
}

// Warnings points out what a valid policy may not mean.
func Warnings(object *v1alpha1.RolloutPolicy) (warnings []string) {
	anyDay := func(field string) bool { return field == "*" || field == "?" || field == "*/1" }
	for i, window := range object.Spec.Windows {
		if fields := strings.Fields(window.Schedule); len(fields) == 5 && !anyDay(fields[2]) && !anyDay(fields[4]) {
			warnings = append(warnings, fmt.Sprintf("spec.windows[%d].schedule sets both day of month and day of week, "+
				"so it opens on every day that matches either: set one of the two to *", i))
		}
	}
	if parsed, _ := Parse(object); parsed.After != "" && parsed.Bake < time.Minute {
		warnings = append(warnings, "spec.after.bake is under a minute, "+
			"so a class change may start here before the earlier stage has seen it: make it longer")
	}
	return warnings
}

// Earlier returns the policies that come before this one, the nearest first. The list ends at a policy that has no
// earlier one, or whose earlier one is not among all. Cyclic is true if it ends because it came back to a policy in it.
func (p Policy) Earlier(all []Policy) (earlier []Policy, cyclic bool) {
	for name := p.After; name != ""; {
		named := func(other Policy) bool { return other.Name == name }
		if name == p.Name || slices.ContainsFunc(earlier, named) {
			return earlier, true
		}
		i := slices.IndexFunc(all, named)
		if i < 0 {
			break
		}
		earlier = append(earlier, all[i])
		name = all[i].After
	}
	return earlier, false
}

// CheckCycle refuses a policy that would come after itself. Stored has the other policies, and may have an older copy of this one.
func CheckCycle(object *v1alpha1.RolloutPolicy, stored []v1alpha1.RolloutPolicy) field.ErrorList {
	link := func(object *v1alpha1.RolloutPolicy) Policy {
		return Policy{Name: object.Name, After: ptr.Deref(object.Spec.After, v1alpha1.Promotion{}).Policy}
	}
	var all []Policy
	for i := range stored {
		all = append(all, link(&stored[i]))
	}
	earlier, cyclic := link(object).Earlier(all)
	if !cyclic {
		return nil
	}
	names := []string{object.Name}
	for _, stage := range append([]Policy{link(object)}, earlier...) {
		names = append(names, stage.After)
	}
	const problem = "makes a cycle, in which no stage could ever go first (%s); remove after from the first stage"
	return field.ErrorList{field.Invalid(field.NewPath("spec", "after", "policy"), object.Spec.After.Policy,
		fmt.Sprintf(problem, strings.Join(names, " after ")))}
}

// Subject is what a policy selects a Cluster by.
type Subject struct {
	ClusterLabels, NamespaceLabels map[string]string
}

// Equal reports whether two Subjects have the same labels.
func (s Subject) Equal(other Subject) bool {
	return maps.Equal(s.ClusterLabels, other.ClusterLabels) && maps.Equal(s.NamespaceLabels, other.NamespaceLabels)
}

// Scope is the Clusters that a policy of either kind applies to.
type Scope struct {
	Clusters labels.Selector
	// Namespaces is nil for every namespace.
	Namespaces labels.Selector
}

// Selects reports whether a Cluster is in the Scope.
func (s Scope) Selects(subject Subject) bool {
	inNamespace := s.Namespaces == nil || s.Namespaces.Matches(labels.Set(subject.NamespaceLabels))
	return inNamespace && s.Clusters.Matches(labels.Set(subject.ClusterLabels))
}

// Equal reports whether two Scopes have the same selectors.
func (s Scope) Equal(other Scope) bool {
	return s.Clusters.String() == other.Clusters.String() && fmt.Sprint(s.Namespaces) == fmt.Sprint(other.Namespaces)
}

// scope takes a selector that cannot be read for one that selects all, so that a damaged policy applies to too much
// rather than too little.
func (in *parser) scope(clusters metav1.LabelSelector, namespaces *metav1.LabelSelector) (scope Scope) {
	parse := func(selector *metav1.LabelSelector, name, selected string) labels.Selector {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		if err != nil {
			in.refuse(field.NewPath("spec", name), field.OmitValueType{}, fmt.Sprintf("%v; correct it, or use {} for every %s", err, selected))
			return labels.Everything()
		}
		return parsed
	}
	scope.Clusters = parse(&clusters, "clusterSelector", "Cluster")
	if namespaces != nil {
		scope.Namespaces = parse(namespaces, "namespaceSelector", "namespace")
	}
	return scope
}
