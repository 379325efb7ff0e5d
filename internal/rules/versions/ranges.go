package versions

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Ranges is a set of minors, written as in "1.35,>=1.38". The zero value is empty. *Ranges is a pflag.Value.
type Ranges struct{ terms []term }

// term is a minor, after an operator or none.
type term struct {
	operator string
	minor    Minor
}

var leadingOperator = regexp.MustCompile(`^[<>]=?`)

// ParseRanges reads minors separated by commas, each alone or after one of >=, >, <= and <.
func ParseRanges(text string) (Ranges, error) {
	var ranges Ranges
	// clusterctl takes a variable with an empty default for a required one, so the empty set needs a name.
	if trimmed := strings.TrimSpace(text); trimmed == "" || trimmed == "none" {
		return ranges, nil
	}
	for item := range strings.SplitSeq(text, ",") {
		text := strings.TrimSpace(item)
		operator := leadingOperator.FindString(text)
		minor, err := ParseMinor(text[len(operator):])
		if err != nil {
			return Ranges{}, fmt.Errorf("%q is not a Kubernetes minor or a range of them: write a list such as 1.35,>=1.38", item)
		}
		ranges.terms = append(ranges.terms, term{operator, minor})
	}
	return ranges, nil
}

// Contains reports whether minor is in the set.
func (r Ranges) Contains(minor Minor) bool {
	return slices.ContainsFunc(r.terms, func(t term) bool {
		switch order := minor.Compare(t.minor); {
		case order > 0:
			return strings.HasPrefix(t.operator, ">")
		case order < 0:
			return strings.HasPrefix(t.operator, "<")
		default:
			return t.operator != ">" && t.operator != "<"
		}
	})
}

// String returns a form that ParseRanges reads back.
func (r Ranges) String() string {
	items := make([]string, len(r.terms))
	for i, t := range r.terms {
		items[i] = t.operator + t.minor.String()
	}
	return strings.Join(items, ",")
}

// Set adds the minors that text names, so a repeated flag never unblocks one.
func (r *Ranges) Set(text string) error {
	parsed, err := ParseRanges(text)
	if err != nil {
		return err
	}
	r.terms = slices.Concat(r.terms, parsed.terms)
	return nil
}

// Type names the flag's value in the usage text.
func (r Ranges) Type() string {
	return "minors"
}
