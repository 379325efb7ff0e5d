package confine

import (
	"regexp"
	"strings"
)

// mostPlainActions keeps the parsing of a plain template cheap.
const mostPlainActions = 1000

var fieldAction = regexp.MustCompile(`^(- )? *(\.\w+)+ *( -)?\}\}`)

// IsPlain reports whether a Go template is only text and actions such as {{ .cluster.name }}. One of those can neither loop
// nor swell, and so needs no child.
func IsPlain(template string) bool {
	for range mostPlainActions {
		_, rest, found := strings.Cut(template, "{{")
		if !found {
			return true
		}
		if !fieldAction.MatchString(rest) {
			return false
		}
		template = rest
	}
	return false
}
