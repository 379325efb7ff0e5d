package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"regexp"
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
	for c := range split(whole) {
		if err := r.countWritten(c); err != nil {
			return err
		}
		values, err := toJSON(c)
		if err != nil {
			return err
		}
		for _, value := range values {
			if err := r.countExpanded(value); err != nil {
				return err
			}
			var decoded any
			if kubejson.Unmarshal([]byte(value.text), &decoded) != nil {
				return fmt.Errorf("%s: a number in this document is out of range: put it in quotes", value.start)
			}
			if r.documents, err = appendObjects(r.documents, decoded, value.start, "this document"); err != nil {
				return err
			}
			if len(r.documents) > mostObjects {
				return tooManyObjects(value.start)
			}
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

// split cuts at document markers. Each chunk starts at its first line with content, so that it has a useful Position.
func split(whole chunk) iter.Seq[chunk] {
	return func(yield func(chunk) bool) {
		var text strings.Builder
		start, number := whole.start, 0
		for line := range strings.Lines(whole.text) {
			number++
			if isDocumentMarker(line) {
				if text.Len() > 0 && !yield(chunk{start, text.String()}) {
					return
				}
				text.Reset()
				line = line[len("---"):]
			}
			if text.Len() == 0 {
				if content := strings.TrimSpace(line); content == "" || content[0] == '#' || strings.HasPrefix(line, "%YAML") {
					continue
				}
				start.Line = number
			}
			text.WriteString(line)
		}
		if text.Len() > 0 {
			yield(chunk{start, text.String()})
		}
	}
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

// appendObjects adds an object, or the items of a List. What names it in errors.
func appendObjects(documents []Document, value any, at Position, what string) ([]Document, error) {
	if value == nil {
		return documents, nil
	}
	fields, ok := value.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("%s: %s is not a Kubernetes object: it must be a mapping with apiVersion and kind", at, what)
	}
	object := &unstructured.Unstructured{Object: fields}
	for _, field := range []string{"apiVersion", "kind"} {
		if text, _ := fields[field].(string); !typeName.MatchString(text) {
			return nil, fmt.Errorf("%s: %s has no valid %s: set it, or leave out files that are not manifests", at, what, field)
		}
	}
	items, hasItems := fields["items"]
	if !hasItems || !strings.HasSuffix(object.GetKind(), "List") {
		return append(documents, Document{object, at}), nil
	}
	list, ok := items.([]any)
	if !ok && items != nil {
		return nil, fmt.Errorf("%s: the items of %s are not a list: start each with a dash", at, what)
	}
	for i, item := range list {
		// The API server leaves the type off the items of a typed list.
		if fields, ok := item.(map[string]any); ok && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["apiVersion"], fields["kind"] = object.GetAPIVersion(), strings.TrimSuffix(object.GetKind(), "List")
		}
		var err error
		if documents, err = appendObjects(documents, item, at, fmt.Sprintf("item %d of this List", i+1)); err != nil {
			return nil, err
		}
	}
	return documents, nil
}
