package limit

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	yamlv2 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
)

// MostMarks bounds the Marks of a text. A decoder needs up to a kilobyte for each, however short the value is.
const MostMarks = 400_000

// Marks counts the characters that can start an entry of a list or of a mapping, in YAML or in JSON. Every value but the
// outermost needs one, so this bounds their number with no parsing. Those inside a string count as well.
func Marks(text []byte) int {
	marks := 0
	for i, char := range text {
		switch char {
		case ',', ':', '[', '{', '?':
			marks++
		case '-':
			// The dash of a list has white space after it, which need not be ASCII.
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] >= utf8.RuneSelf {
				marks++
			}
		}
	}
	return marks
}

// YAML refuses a text that has too many Marks, or that would be longer than limit bytes with its aliases written out.
// An alias repeats its anchor's whole value, and the decoders limit only the number of aliases and not their size.
// The error quotes nothing. Text that is not YAML passes if it is short enough, since the caller's decoder explains that better.
func YAML(text []byte, limit int) error {
	stated := resource.NewQuantity(int64(limit), resource.BinarySI)
	if len(text) > limit {
		return fmt.Errorf("it is larger than the limit of %sB: shorten it", stated)
	}
	if Marks(text) > MostMarks {
		return fmt.Errorf("it has more than the limit of %d entries, going by its commas, colons, dashes and brackets: split it", MostMarks)
	}
	if !bytes.ContainsRune(text, '*') {
		return nil // It has no alias.
	}
	size, sizes := 0, map[*yaml.Node]int{}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); size <= limit; {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil && size == 0 && parsesLeniently(text) {
			return errors.New("its first document has text after it that is not valid YAML: remove that")
		} else if err != nil {
			return nil
		}
		size += expandedSize(&document, sizes, limit)
	}
	return fmt.Errorf("its YAML aliases make it larger than the limit of %sB: repeat fewer or smaller anchors", stated)
}

// parsesLeniently reports whether Kubernetes' decoder would take a text. That one stops at the end of the first document, while
// the one that measures looks further ahead, so garbage there would otherwise get a document decoded that was never measured.
func parsesLeniently(text []byte) bool {
	return yamlv2.Unmarshal(text, &undecoded{}) == nil
}

// undecoded has a document parsed, with none of its aliases written out.
type undecoded struct{}

// UnmarshalYAML implements yamlv2.Unmarshaler.
func (*undecoded) UnmarshalYAML(func(any) error) error { return nil }

// expandedSize stops counting just past the limit, so that nested aliases cannot overflow the sum.
// It keeps each anchor's size in sizes, and so visits each node once.
func expandedSize(node *yaml.Node, sizes map[*yaml.Node]int, limit int) int {
	if node.Kind == yaml.AliasNode {
		return sizes[node.Alias]
	}
	size := len(node.Value) + 1
	for _, child := range node.Content {
		size = min(size+expandedSize(child, sizes, limit), limit+1)
	}
	if node.Anchor != "" {
		sizes[node] = size
	}
	return size
}
