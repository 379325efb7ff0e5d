package manifest

import (
	"fmt"

	"github.com/keelson/keelson/internal/limit"
)

// What it costs to hold the input depends on how many values it has, more than on its size.
const (
	// mostYAMLBytes is for one document, with its aliases written out. As JSON, a character can take six bytes.
	mostYAMLBytes = 16 << 20
	// mostMarks bounds the limit.Marks of all the input, both as it is written and as JSON, where a line of YAML has about two.
	mostMarks = 2_000_000
	// mostObjects bounds the documents, and also the objects in them.
	mostObjects = 20_000
)

const wayOut = "give only the files with control planes, their Clusters and templates"

// totals are of the documents so far. Many documents can each stay under the limits for one.
type totals struct {
	writtenMarks int
	// These are of the documents as JSON, and so with their aliases written out.
	bytes, marks, values int
}

// countWritten adds a document that has yet to be parsed.
func (t *totals) countWritten(document chunk) error {
	t.writtenMarks += limit.Marks([]byte(document.text))
	if t.writtenMarks > mostMarks {
		return tooManyMarks(document.start)
	}
	return nil
}

// countExpanded adds a document, as JSON that has yet to be decoded.
func (t *totals) countExpanded(value chunk) error {
	t.bytes += len(value.text)
	t.marks += limit.Marks([]byte(value.text))
	t.values++
	switch {
	case t.bytes > MaxBytes:
		return fmt.Errorf("%s: with its YAML aliases written out, the input passes the limit of %d MiB here: repeat fewer or smaller anchors",
			value.start, MaxBytes>>20)
	case t.marks > mostMarks:
		return tooManyMarks(value.start)
	case t.values > mostObjects:
		return tooManyObjects(value.start)
	}
	return nil
}

func tooManyMarks(at Position) error {
	return fmt.Errorf("%s: the input passes the limit of %d keys and values here: %s", at, mostMarks, wayOut)
}

func tooManyObjects(at Position) error {
	return fmt.Errorf("%s: the input passes the limit of %d documents or objects here: %s", at, mostObjects, wayOut)
}
