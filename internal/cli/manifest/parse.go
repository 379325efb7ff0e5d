package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/internal/limit"
)

// chunk is the text of one document.
type chunk struct {
	start Position
	text  string
}

// at returns the position of a byte of the text.
func (c chunk) at(offset int) Position {
	return Position{c.start.File, c.start.Line + strings.Count(c.text[:min(max(offset, 0), len(c.text))], "\n")}
}

// parse adds the objects of one file.
func (r *reader) parse(name string, data []byte) error {
	whole, err := decodeText(name, data)
	if err != nil {
		return err
	}
	for c := range whole.documents {
		if err := r.countWritten(c); err != nil {
			return err
		}
		values, err := toJSON(c)
		if err != nil {
			return err
		}
		if err := r.addValues(values); err != nil {
			return err
		}
	}
	return nil
}

// addValues adds the objects in the JSON values of one document.
func (r *reader) addValues(values []chunk) error {
	for _, value := range values {
		if err := r.countExpanded(value); err != nil {
			return err
		}
		var decoded any
		if kubejson.Unmarshal([]byte(value.text), &decoded) != nil {
			return fmt.Errorf("%s: a number in this document is out of range: put it in quotes", value.start)
		}
		if err := r.addObjects(decoded, value.start, "this document"); err != nil {
			return err
		}
		if len(r.documents) > mostObjects {
			return tooManyObjects(value.start)
		}
	}
	return nil
}

// lineEnds also drops the byte-order marks that joining files leaves in the middle.
var lineEnds = strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\n", "\n", "\r", "\n")

func decodeText(name string, data []byte) (chunk, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), bytes.TrimPrefix(data, []byte("\ufeff")))
	if err != nil {
		return chunk{}, fmt.Errorf("%s: cannot be decoded: save it as UTF-8", name)
	}
	whole := chunk{Position{name, 1}, lineEnds.Replace(string(data))}
	for offset, r := range whole.text {
		if r == utf8.RuneError && !strings.HasPrefix(whole.text[offset:], string(utf8.RuneError)) {
			return chunk{}, fmt.Errorf("%s: this is not UTF-8 text: save the file as UTF-8", whole.at(offset))
		}
		if r < ' ' && r != '\n' && r != '\t' {
			return chunk{}, fmt.Errorf("%s: the control character %U is not allowed: remove it, or save the file as UTF-8", whole.at(offset), r)
		}
	}
	return whole, nil
}

func isDocumentMarker(line string) bool {
	if !strings.HasPrefix(line, "---") && !strings.HasPrefix(line, "...") {
		return false
	}
	rest := line[len("---"):]
	return rest == "" || strings.ContainsAny(rest[:1], " \t\n#")
}

// documents cuts at document markers. Each chunk starts at its first line with content, so that it has a useful Position.
func (c chunk) documents(yield func(chunk) bool) {
	var text strings.Builder
	start, number := c.start, 0
	for line := range strings.Lines(c.text) {
		number++
		if isDocumentMarker(line) {
			if text.Len() > 0 && !yield(chunk{start, text.String()}) {
				return
			}
			text.Reset()
			line = line[len("---"):]
		}
		if text.Len() == 0 {
			start.Line = number
		}
		if text.Len() > 0 || hasContent(line) {
			text.WriteString(line)
		}
	}
	if text.Len() > 0 {
		yield(chunk{start, text.String()})
	}
}

func hasContent(line string) bool {
	content := strings.TrimSpace(line)
	return content != "" && content[0] != '#' && !strings.HasPrefix(line, "%YAML")
}

// toJSON returns the JSON values of a document: one for YAML, and any number for a stream of JSON.
func toJSON(c chunk) ([]chunk, error) {
	var notJSON error
	if looksLikeJSON.MatchString(c.text) {
		values, err := jsonStream(c)
		if err == nil || len(values) > 0 {
			return values, err
		}
		// YAML's flow style starts the same way.
		notJSON = err
	}
	if err := limit.YAML([]byte(c.text), mostYAMLBytes); err != nil {
		return nil, cmp.Or(notJSON, fmt.Errorf("%s: this document cannot be read: %w", c.start, err))
	}
	converted, err := yaml.YAMLToJSON([]byte(c.text))
	switch {
	case err != nil && notJSON != nil:
		return nil, notJSON
	case err != nil:
		return nil, explainYAML(c, err)
	}
	return []chunk{{c.start, string(converted)}}, repeatedSection(c)
}

var (
	looksLikeJSON = regexp.MustCompile(`^\s*\{\s*"`)
	onlyComments  = regexp.MustCompile(`^(\s|#.*)*$`)
)

func jsonStream(c chunk) (values []chunk, err error) {
	decoder := json.NewDecoder(strings.NewReader(c.text))
	rest, consumed := c, 0
	for {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if err != nil && onlyComments.MatchString(rest.text) {
			return values, nil
		}
		if err != nil {
			return values, explainJSON(rest)
		}
		if len(values) == mostObjects {
			return values, tooManyObjects(rest.start)
		}
		end := int(decoder.InputOffset()) - consumed
		values = append(values, chunk{rest.at(end - len(raw)), string(raw)})
		rest, consumed = chunk{rest.at(end), rest.text[end:]}, consumed+end
	}
}

var typeName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9./-]*[A-Za-z0-9])?$`)

// addObjects adds an object, or the items of a List. What names it in errors.
func (r *reader) addObjects(value any, at Position, what string) error {
	if value == nil {
		return nil
	}
	fields, ok := value.(map[string]any)
	if !ok {
		return fmt.Errorf("%s: %s is not a Kubernetes object: it must be a mapping with apiVersion and kind", at, what)
	}
	for _, field := range []string{"apiVersion", "kind"} {
		if text, _ := fields[field].(string); !typeName.MatchString(text) {
			return fmt.Errorf("%s: %s has no valid %s: set it, or leave out files that are not manifests", at, what, field)
		}
	}
	object := &unstructured.Unstructured{Object: fields}
	if _, hasItems := fields["items"]; hasItems && strings.HasSuffix(object.GetKind(), "List") {
		return r.addItems(object, at, what)
	}
	r.documents = append(r.documents, Document{object, at})
	return nil
}

func (r *reader) addItems(list *unstructured.Unstructured, at Position, what string) error {
	items, ok := list.Object["items"].([]any)
	if !ok && list.Object["items"] != nil {
		return fmt.Errorf("%s: the items of %s are not a list: start each with a dash", at, what)
	}
	for i, item := range items {
		// The API server leaves the type off the items of a typed list.
		if fields, ok := item.(map[string]any); ok && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["apiVersion"], fields["kind"] = list.GetAPIVersion(), strings.TrimSuffix(list.GetKind(), "List")
		}
		if err := r.addObjects(item, at, fmt.Sprintf("item %d of this List", i+1)); err != nil {
			return err
		}
	}
	return nil
}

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
	return fmt.Errorf("%s: the document that starts here is not valid YAML: check this line, and the document's keys, tags and anchors",
		c.start)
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
