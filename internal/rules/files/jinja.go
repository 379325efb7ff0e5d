package files

import (
	"regexp"
	"slices"
	"strings"
)

// cloud-init renders all of the bootstrap data as one template of Jinja, and runs none of it if that fails. No library in Go reads
// Jinja as Python does, so this looks only for the marks that are surely wrong, and that scripts have by accident.

var (
	jinjaMark = regexp.MustCompile(`\{[{%#]`)
	jinjaTag  = regexp.MustCompile(`^[-+]?\s*(\w*)`)
	// rawStart matches the tag from which on Jinja reads nothing.
	rawStart = regexp.MustCompile(`\{%[-+]?\s*raw\s*-?%\}`)
	rawEnd   = regexp.MustCompile(`\{%[-+]?\s*endraw\s*[-+]?%\}`)
	// notJinja matches how the actions of Go's templates and of awk begin, and no expression of Jinja does.
	notJinja = regexp.MustCompile(`^[-+]?\s*(\.[A-Za-z_\s}]|[/}]|[^'"}]*\$|(if|with|include|template) +[."])`)

	jinjaTags = strings.Fields("if elif else for set macro call filter block with autoescape raw do print include import from extends")
)

// Jinja judges a file or a command of the bootstrap data. hasGoTemplates is true if something else may render its {{ }} first.
func Jinja(text string, hasGoTemplates bool) (v Verdict) {
	const remedy = "put the text between {% raw %} and {% endraw %}, or encode it"
	for at := 0; ; {
		found := jinjaMark.FindStringIndex(text[at:])
		if found == nil {
			return v
		}
		start := at + found[0]
		length, problem := jinjaConstruct(text[start:], strings.HasSuffix(text[:start], "$"), hasGoTemplates)
		if problem != "" {
			v.refuse("line %d has %s: %s", strings.Count(text[:start], "\n")+1, problem, remedy)
			return v
		}
		at = start + length
	}
}

// jinjaConstruct returns the length of what a text begins with, or what is wrong with that.
func jinjaConstruct(text string, followsDollar, hasGoTemplates bool) (length int, problem string) {
	const markLength = len("{{")
	opening, rest := text[:markLength], text[markLength:]
	inside, _, isClosed := strings.Cut(rest, map[string]string{"{{": "}}", "{%": "%}", "{#": "#}"}[opening])
	length = min(len(inside)+2*markLength, len(text))
	switch opening {
	case "{#":
		if !isClosed || (followsDollar && !strings.HasPrefix(inside, " ")) {
			return 0, "a brace and a number sign, which Jinja takes for the start of a comment"
		}
	case "{%":
		tag := jinjaTag.FindStringSubmatch(inside)[1]
		if !isClosed || !slices.Contains(jinjaTags, strings.TrimPrefix(tag, "end")) {
			return 0, "a brace and a percent sign, which Jinja takes for the start of a statement"
		}
		if tag == "raw" {
			return endOfRaw(text), ""
		}
	default:
		if !isClosed || (!hasGoTemplates && notJinja.MatchString(rest)) {
			return 0, "two braces around what is no expression of Jinja"
		}
	}
	return length, ""
}

func endOfRaw(text string) int {
	if end := rawEnd.FindStringIndex(text); end != nil {
		return end[1]
	}
	return len(text)
}

// LeavesRawOpen reports whether Jinja would pass over whatever follows a text.
func LeavesRawOpen(text string) bool {
	return len(rawStart.FindAllStringIndex(text, -1)) > len(rawEnd.FindAllStringIndex(text, -1))
}
