// Package manifest reads Kubernetes objects from the files that people give to kubectl apply.
// Its errors name a file and a line, and never quote what is there.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson/keelson/internal/limit"
)

// MaxBytes bounds all the input of one Read, both as it is and with its YAML aliases written out.
// The API server takes 3 MiB for one object.
const MaxBytes = 32 << 20

// Stdin is the path that stands for standard input.
const Stdin = "-"

var extensions = []string{".yaml", ".yml", ".json"}

// Position is a place in the input.
type Position struct {
	File string
	Line int
}

// String returns the form "file:line".
func (p Position) String() string {
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Document is one object, and where it starts. The items of a List share the List's Position.
type Document struct {
	*unstructured.Unstructured
	Position Position
}

// Read returns the objects in files, directories and standard input, in order.
func Read(paths []string, recursive bool, stdin io.Reader) ([]Document, error) {
	r := reader{room: MaxBytes}
	for _, path := range paths {
		var err error
		switch {
		case path == Stdin:
			err = r.stream("standard input", stdin)
		case strings.HasPrefix(path, "http://"), strings.HasPrefix(path, "https://"):
			err = errors.New("-f takes no URL: download the manifest, or pipe it to -f -")
		default:
			err = r.path(path, recursive)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(r.documents) == 0 {
		return nil, fmt.Errorf("there is no object in %s: give -f a YAML or JSON manifest", strings.Join(paths, ", "))
	}
	return r.documents, nil
}

type reader struct {
	// room is how many more bytes may be read.
	room int64
	// These count the documents so far, since many can each stay under the limits for one.
	// The last three are of the documents as JSON, and so with their aliases written out.
	writtenMarks, bytes, marks, values int
	documents                          []Document
}

func (r *reader) path(path string, recursive bool) error {
	info, err := os.Stat(path)
	if err != nil {
		return unreadable(path, err)
	}
	if !info.IsDir() {
		return r.file(path)
	}
	found := false
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return unreadable(filepath.Join(path, name), err)
		case entry.IsDir() && name != "." && !recursive:
			return fs.SkipDir
		case entry.IsDir() || !slices.Contains(extensions, filepath.Ext(name)):
			return nil
		}
		found = true
		return r.file(filepath.Join(path, name))
	})
	if err == nil && !found {
		return fmt.Errorf("%s has no .yaml, .yml or .json file: name the files, or add -R to read subdirectories", path)
	}
	return err
}

func (r *reader) file(path string) error {
	file, err := os.Open(path) //nolint:gosec // The user names the file.
	if err != nil {
		return unreadable(path, err)
	}
	return errors.Join(r.stream(path, file), file.Close())
}

func (r *reader) stream(name string, in io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(in, r.room+1))
	if err != nil {
		return unreadable(name, err)
	}
	r.room -= int64(len(data))
	if r.room < 0 {
		return fmt.Errorf("%s takes the input past the limit of %d MiB: %s", name, MaxBytes>>20, wayOut)
	}
	return r.parse(name, data)
}

func unreadable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %s: %w: check the path given to -f", path, err)
}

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

// countWritten adds a document that has yet to be parsed.
func (r *reader) countWritten(document chunk) error {
	r.writtenMarks += limit.Marks([]byte(document.text))
	if r.writtenMarks > mostMarks {
		return tooManyMarks(document.start)
	}
	return nil
}

// countExpanded adds a document, as JSON that has yet to be decoded.
func (r *reader) countExpanded(value chunk) error {
	r.bytes += len(value.text)
	r.marks += limit.Marks([]byte(value.text))
	r.values++
	switch {
	case r.bytes > MaxBytes:
		return fmt.Errorf("%s: with its YAML aliases written out, the input passes the limit of %d MiB here: repeat fewer or smaller anchors",
			value.start, MaxBytes>>20)
	case r.marks > mostMarks:
		return tooManyMarks(value.start)
	case r.values > mostObjects:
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
