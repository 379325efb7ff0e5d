package manifest

import (
	"fmt"

	"github.com/keelson/keelson/internal/yamlsize"
)

// What it costs to hold the input depends on how many values it has, more than on its size.
const (
	// mostMarks bounds the yamlsize.Marks of all the input as JSON, where a line of YAML has about two.
	mostMarks = 2_000_000
	// mostObjects bounds the documents, and also the objects in them.
	mostObjects = 20_000
)

const wayOut = "give only the files with control planes, their Clusters and templates"

// totals are of the documents so far, with their aliases written out. Many documents can each stay under the limits for one.
type totals struct{ bytes, marks, values int }

// count adds a document, as JSON that has yet to be decoded.
func (t *totals) count(value chunk) error {
	t.bytes += len(value.text)
	t.marks += yamlsize.Marks([]byte(value.text))
	t.values++
	switch {
	case t.bytes > MaxBytes:
		return fmt.Errorf("%s: with its YAML aliases written out, the input passes the limit of %d MiB here: repeat fewer or smaller anchors",
			value.start, MaxBytes>>20)
	case t.marks > mostMarks:
		return fmt.Errorf("%s: the input passes the limit of %d keys and values here: %s", value.start, mostMarks, wayOut)
	case t.values > mostObjects:
		return tooManyObjects(value.start)
	}
	return nil
}

func tooManyObjects(at Position) error {
	return fmt.Errorf("%s: the input passes the limit of %d documents or objects here: %s", at, mostObjects, wayOut)
}
