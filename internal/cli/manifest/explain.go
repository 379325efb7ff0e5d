package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	// The YAML parser's errors that have a line are fixed sentences. Those that have none can quote the input.
	locatedError  = regexp.MustCompile(`^yaml: line (\d+): (.*)$`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	// It counts from 0 for these, and from 1 for the others.
	grammarError = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
	section      = regexp.MustCompile(`(?m)^(apiVersion|kind|metadata|spec):`)
	jsonContext  = regexp.MustCompile(`^invalid character '.+?' `)
)

// slips are what pasting from a page leaves behind. The parser trips over them later, and blames something else.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("(?m)^```"), "this is a Markdown code fence: remove it"},
	{regexp.MustCompile(`(?m)^( *|[ -]*[\w./-]+:)\x{a0}`), "this line has a no-break space: replace it with a plain one"},
	{regexp.MustCompile(`(?m)^ {0,2}//`), "neither YAML nor JSON has // comments: remove this one"},
}

func explainYAML(c chunk, err error) error {
	for _, slip := range slips {
		if match := slip.pattern.FindStringIndex(c.text); match != nil {
			return fmt.Errorf("%s: %s", c.at(match[0]), slip.advice)
		}
	}
	text := err.Error()
	if match := locatedError.FindStringSubmatch(text); match != nil {
		line, _ := strconv.Atoi(match[1]) // The pattern admits only digits.
		if !grammarError.MatchString(match[2]) {
			line--
		}
		at := Position{c.start.File, min(c.start.Line+line, c.at(len(c.text)-1).Line)}
		return fmt.Errorf("%s: not valid YAML: %s: check the indentation (spaces, no tabs) and the quotes up to this line", at, match[2])
	}
	if match := unknownAnchor.FindStringSubmatch(text); match != nil {
		return fmt.Errorf("%s: a value starts with * but names no anchor: put it in quotes", c.at(strings.Index(c.text, "*"+match[1])))
	}
	switch {
	case strings.Contains(text, "map key") && strings.Contains(c.text, "{{"):
		return fmt.Errorf("%s: {{ is not valid YAML: render the template first, or put the value in quotes", c.at(strings.Index(c.text, "{{")))
	case strings.Contains(text, "excessive aliasing"), strings.Contains(text, "exceeded max depth"):
		return fmt.Errorf("%s: this document nests or repeats itself beyond any real manifest: write it out plainly", c.start)
	}
	return fmt.Errorf("%s: the document that starts here is not valid YAML: check this line, and the document's keys, tags and anchors", c.start)
}

// explainJSON says what is wrong with the first value of a chunk.
func explainJSON(c chunk) error {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(c.text), &json.RawMessage{}))
	if !ok {
		return fmt.Errorf("%s: not valid JSON: check the value that starts here", c.start)
	}
	cause := jsonContext.ReplaceAllString(syntax.Error(), "unexpected character ")
	return fmt.Errorf("%s: not valid JSON: %s: check the commas, quotes and brackets up to this line", c.at(int(syntax.Offset)-1), cause)
}

// repeatedSection finds two objects with no marker between them, of which the parser would keep only the second.
func repeatedSection(c chunk) error {
	seen := map[string]bool{}
	for _, match := range section.FindAllStringSubmatchIndex(c.text, -1) {
		name := c.text[match[2]:match[3]]
		if seen[name] {
			return fmt.Errorf("%s: a second %s in one document: remove it, or put a line with --- between the two objects", c.at(match[0]), name)
		}
		seen[name] = true
	}
	return nil
}
