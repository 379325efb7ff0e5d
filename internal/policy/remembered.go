package policy

import (
	"crypto/sha256"
	"encoding/binary"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/lru"

	"github.com/keelson/keelson/api/v1alpha1"
)

// Every pass of every control plane parses the same policies and asks the same questions, so the costly answers are remembered.
// Each is kept under all that it depends on. It therefore never goes stale, and no caller can tell it from a new one.
var (
	// parsedWindows has a Window for each valid v1alpha1.Window.
	parsedWindows = lru.New(4096)
	// overlaps has the result of searchOverlap for each overlapKey.
	overlaps = lru.New(4096)

	lastWindowID atomic.Uint64
)

// window reads a window's schedule and time zone only the first time that it sees them.
func (in *parser) window(spec v1alpha1.Window, path *field.Path) Window {
	if window, found := parsedWindows.Get(spec); found {
		return window.(Window)
	}
	errorsBefore := len(in.errs)
	window := in.newWindow(spec, path)
	if len(in.errs) == errorsBefore {
		parsedWindows.Add(spec, window)
	}
	return window
}

// overlapKey is a digest of everything that searchOverlap reads.
func overlapKey(policies []Policy, firstChance time.Time) [sha256.Size]byte {
	key := appendTime(nil, firstChance)
	for _, p := range policies {
		key = binary.AppendUvarint(key, uint64(len(p.Windows)))
		for _, w := range p.Windows {
			key = binary.AppendUvarint(key, w.id)
		}
		key = binary.AppendUvarint(key, uint64(len(p.Freezes)))
		for _, f := range p.Freezes {
			key = appendTime(appendTime(key, f.From), f.Until)
		}
	}
	return sha256.Sum256(key)
}

// appendTime avoids UnixNano, which overflows for a freeze that is meant to last for ever.
func appendTime(key []byte, t time.Time) []byte {
	return binary.AppendVarint(binary.AppendVarint(key, t.Unix()), int64(t.Nanosecond()))
}
