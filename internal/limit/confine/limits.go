package confine

import (
	"errors"
	"fmt"
	"time"
)

// The limits of one run.
const (
	// mostTime is processor time, so that a busy machine refuses nothing that an idle one accepts.
	mostTime   = time.Second
	mostMemory = 128 << 20
	mostInput  = 16 << 20
	// mostOutput is more than the 3 MiB that the API server takes for one object.
	mostOutput = 4 << 20
)

// LimitError says which limit some work has passed. Its text completes a sentence such as "the template ...".
type LimitError struct{ Passed string }

func (e *LimitError) Error() string { return e.Passed }

// IsLimit reports whether an error is or wraps a *LimitError.
func IsLimit(err error) bool {
	_, passed := errors.AsType[*LimitError](err)
	return passed
}

var (
	errTime   = &LimitError{fmt.Sprintf("takes more than the limit of %s of processor time", mostTime)}
	errMemory = &LimitError{fmt.Sprintf("takes more than the limit of %d MiB of memory", mostMemory>>20)}
	errInput  = &LimitError{fmt.Sprintf("takes more than the limit of %d MiB of input", mostInput>>20)}
	errOutput = &LimitError{fmt.Sprintf("gives more than the limit of %d MiB of output", mostOutput>>20)}
)

// A child tells of a limit by its exit code.
const (
	// exitRuntime is the Go runtime's own. A job's panic is caught, which leaves an allocation that the system refuses.
	exitRuntime = 2 + iota
	exitTime
	exitMemory
	exitOutput
)

var limitByExitCode = map[int]*LimitError{exitRuntime: errMemory, exitTime: errTime, exitMemory: errMemory, exitOutput: errOutput}
