package files

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/rules/versions"
)

const (
	// typesMinor is that of the imported types. A later minor may have fields that they lack.
	typesMinor = 36
	// never is later than any minor.
	never = 1 << 16
)

// format is a kind of file.
type format struct {
	kind string
	// versions has each apiVersion, with the first minor that takes it. They all have the same fields.
	versions map[string]uint64
	// strictSince is the first minor whose program fails on a field that it does not know.
	strictSince uint64
	// assumesKind is true if the program takes a file with no kind.
	assumesKind bool
}

// decode reports whether a file is of a format, and has then filled in an object.
func (v *Verdict) decode(content []byte, f format, into any) bool {
	document, ok := v.toJSON(content, utilyaml.ToJSON)
	if !ok || !v.checkType(document, f) {
		return false
	}
	isStrict := v.since(f.strictSince) && !v.since(typesMinor+1)
	if _, err := yaml.YAMLToJSONStrict(content); err != nil && !utilyaml.IsJSONBuffer(content) {
		v.add(isStrict, "it has a key twice%s, and only the last counts: remove one", lineOf(err))
	}
	return v.unmarshal(document, into, isStrict)
}

var lineNumber = regexp.MustCompile(`^yaml: (?:unmarshal errors:\s+)?(line \d+):`)

func lineOf(err error) string {
	if found := lineNumber.FindStringSubmatch(err.Error()); found != nil {
		return " near " + found[1]
	}
	return ""
}

func (v *Verdict) toJSON(content []byte, convert func([]byte) ([]byte, error)) ([]byte, bool) {
	if limit.YAML(content, MostBytes) != nil {
		return nil, false
	}
	document, err := convert(content)
	if err != nil {
		v.refuse("it is not valid YAML%s: correct it", lineOf(err))
	} else if !json.Valid(document) {
		v.refuse("it begins with a brace, and is not valid JSON: correct it")
	}
	return document, err == nil && json.Valid(document)
}

func (v *Verdict) checkType(document []byte, f format) bool {
	var is metav1.TypeMeta
	err := json.Unmarshal(document, &is)
	taken := slices.DeleteFunc(slices.Sorted(maps.Keys(f.versions)), func(name string) bool { return v.before(f.versions[name]) })
	first, known := f.versions[is.APIVersion]
	switch {
	case err != nil || (is.Kind != f.kind && (is.Kind != "" || !f.assumesKind)):
		v.refuse("its kind is not %s: correct the kind, or name another file", f.kind)
	case known && v.before(first):
		v.refuse("Kubernetes has its apiVersion only from 1.%d on: write %s", first, strings.Join(taken, " or "))
	case !known:
		v.refuse("Kubernetes does not have its apiVersion: write %s", strings.Join(taken, " or "))
	default:
		return true
	}
	return false
}

var wrongType = regexp.MustCompile(`Go struct field \w*\.(\S+) of type (\S+)$`)

func (v *Verdict) unmarshal(document []byte, into any, isStrict bool) bool {
	unknown, err := kjson.UnmarshalStrict(document, into, kjson.DisallowUnknownFields)
	if err != nil {
		if found := wrongType.FindStringSubmatch(err.Error()); found != nil {
			v.refuse("%s has a value of the wrong type: write %s", knownPart(found[1], fieldsOf(into)), describeType(found[2]))
		} else {
			v.refuse("it has a value of the wrong form, such as a duration with no unit, or a list where fields belong: correct it")
		}
		return false
	}
	for _, each := range unknown[:min(len(unknown), mostFaults)] {
		var stray kjson.FieldError
		if errors.As(each, &stray) {
			v.add(isStrict, "%s", describeUnknown(stray.FieldPath(), fieldsOf(into)))
		}
	}
	return true
}

func describeType(goType string) string {
	switch {
	case strings.Contains(goType, "int") && !strings.Contains(goType, "."):
		return "a whole number, without quotes"
	case goType == "bool":
		return "true or false, without quotes"
	case goType == "string":
		return "a text, in quotes"
	case strings.HasPrefix(goType, "[]"):
		return "a list"
	}
	return "what Kubernetes' reference asks for"
}

// describeUnknown names the field that may be meant, and not the one that was written.
func describeUnknown(path string, known sets.Set[string]) string {
	const mostTypos = 2
	parent, name := "it", path
	if i := strings.LastIndex(path, "."); i >= 0 {
		parent, name = knownPart(path[:i], known), path[i+1:]
	}
	switch meant := versions.Nearest(name, sets.List(known), mostTypos); meant {
	case "":
		return parent + " has a field that Kubernetes does not know: remove it"
	case name:
		return parent + " cannot have the field " + meant + ": check its indentation"
	default:
		return parent + " has a field that Kubernetes does not know: did you mean " + meant + "?"
	}
}

var listIndex = regexp.MustCompile(`(\[\d+\])+$`)

// knownPart leaves out of a path the keys of maps, which are the owner's words.
func knownPart(path string, known sets.Set[string]) string {
	isOwn := func(step string) bool { return !known.Has(listIndex.ReplaceAllString(step, "")) }
	if steps := slices.DeleteFunc(strings.Split(path, "."), isOwn); len(steps) > 0 {
		return strings.Join(steps, ".")
	}
	return "it"
}

// fieldsOf returns the name of each field of an object, at any depth.
func fieldsOf(object any) sets.Set[string] {
	names, seen := sets.New[string](), map[reflect.Type]bool{}
	var visit func(reflect.Type)
	visit = func(t reflect.Type) {
		if seen[t] {
			return
		}
		seen[t] = true
		if kind := t.Kind(); kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map {
			visit(t.Elem())
		} else if kind == reflect.Struct {
			for field := range t.Fields() {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				names.Insert(name)
				visit(field.Type)
			}
		}
	}
	visit(reflect.TypeOf(object))
	return names.Delete("", "-")
}

// kindOf is empty for a file that says none, or does not decode.
func kindOf(content []byte) string {
	var is metav1.TypeMeta
	if limit.YAML(content, MostBytes) != nil || yaml.Unmarshal(content, &is) != nil {
		return ""
	}
	return is.Kind
}
