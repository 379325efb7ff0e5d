package kubeadmconfig

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
)

// The first node may replace a placeholder in the spec, by cloud-init's {{ }} or a command that fills in ${}, before kubeadm
// init uploads the result. A joining node renders nothing that it downloads, so the rendered value is the one that works.

var placeholder = regexp.MustCompile(`(?s)\{\{.*\}\}|\$\{.*\}`)

// HasPlaceholder reports whether a node may put something else in the place of a text.
func HasPlaceholder(text string) bool { return placeholder.MatchString(text) }

// hasPlaceholder reports whether any text in a JSON value has one.
func hasPlaceholder(value any) bool {
	switch value := value.(type) {
	case string:
		return placeholder.MatchString(value)
	case []any:
		return slices.ContainsFunc(value, hasPlaceholder)
	case document:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), hasPlaceholder)
	}
	return false
}

// bootedTexts is the configuration that the running Machines were given, as JSON.
type bootedTexts string

func bootedWith(configuration *bootstrapv1.ClusterConfiguration) bootedTexts {
	text, _ := json.Marshal(configuration) // An API type always marshals.
	return bootedTexts(text)
}

func (b bootedTexts) has(text string) bool {
	quoted, _ := json.Marshal(text) // So does a string.
	return strings.Contains(string(b), string(quoted))
}

// rendered reports whether a node may have replaced a text. A placeholder that is new in this rollout is written as it is.
func (b bootedTexts) rendered(text string) bool {
	return placeholder.MatchString(text) && b.has(text)
}

// keepRendered returns want with each rendered placeholder replaced by what have holds in its place.
func (b bootedTexts) keepRendered(want, have any) any {
	switch want := want.(type) {
	case string:
		if value, ok := have.(string); ok && b.rendered(want) {
			return value
		}
	case document:
		stored, _ := have.(document)
		kept := document{}
		for field, value := range want {
			kept[field] = b.keepRendered(value, stored[field])
		}
		return kept
	case []any:
		return b.keepRenderedEntries(want, asList(have))
	}
	return want
}

func (b bootedTexts) keepRenderedEntries(want, have []any) (kept []any) {
	named := func(name string) func(any) bool { return func(entry any) bool { return nameOf(entry) == name } }
	// A stored entry that neither spec has must be what a placeholder became.
	isFromASpec := func(entry any) bool { return b.has(nameOf(entry)) || slices.ContainsFunc(want, named(nameOf(entry))) }
	results := slices.DeleteFunc(slices.Clone(have), isFromASpec)
	unmatched, lastResult := slices.Clone(have), -1
	for _, entry := range want {
		switch i := slices.IndexFunc(unmatched, named(nameOf(entry))); {
		case i >= 0:
			kept = append(kept, b.keepRendered(entry, unmatched[i]))
			unmatched = slices.Delete(unmatched, i, i+1)
		case !b.rendered(nameOf(entry)):
			kept = append(kept, entry)
		case len(results) > 0:
			lastResult = len(kept)
			kept, results = append(kept, results[0]), results[1:]
		}
	}
	if lastResult >= 0 {
		// One placeholder can stand for several entries.
		kept = slices.Insert(kept, lastResult+1, results...)
	}
	return kept
}

// nameOf returns what tells a list's entries apart: a text itself, or the name of an argument, variable or volume.
func nameOf(entry any) string {
	if fields, ok := entry.(document); ok {
		entry = fields["name"]
	}
	name, _ := entry.(string)
	return name
}

// asList also takes v1beta3's extraArgs, which are a mapping.
func asList(value any) []any {
	list, _ := value.([]any)
	args, _ := value.(document)
	for _, name := range slices.Sorted(maps.Keys(args)) {
		list = append(list, document{"name": name, "value": args[name]})
	}
	return list
}
