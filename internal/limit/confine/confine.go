// Package confine runs code that a tenant's input can keep busy or make swell, above all Go templates, in a child process.
//
// A template cannot be cancelled, and a goroutine has no memory of its own to limit, but a process can be measured and ended.
// The child is this same program, started with no environment. It gets one input at a time, and reads nothing else.
package confine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
)

// Job is a function that runs under the limits. Its input and its output travel as JSON.
type Job[In, Out any] struct{ name string }

// NewJob must be the value of a package-level variable, under a name of its own. In a child that was started for this job it never
// returns. So every program that can ask for a job can also serve it, a test's included, and its main function is never reached.
func NewJob[In, Out any](name string, work func(In) (Out, error)) Job[In, Out] {
	if slices.Equal(os.Args[1:], []string{jobFlag + name}) {
		serve(func(encoded []byte) (any, error) {
			var input In
			if err := json.Unmarshal(encoded, &input); err != nil {
				return nil, err
			}
			return work(input)
		})
	}
	return Job[In, Out]{name}
}

// WorkError is the error that a job's function returned. Only its text comes back from the child.
type WorkError struct{ Text string }

func (e *WorkError) Error() string { return e.Text }

// overLimit has the digests of the inputs that have passed a limit, so that a controller's next pass does not pay for them again.
var overLimit = cache.NewLRUExpireCache(4096)

// RememberFor is how long a verdict may stand. Work close to the limit of time can pass it on one run and not on the next.
const RememberFor = 10 * time.Minute

// Run does the job for the tenant of a namespace, and ends with its context. Another try would give the same *LimitError or
// *WorkError. Any other error says nothing about the input.
func (j Job[In, Out]) Run(ctx context.Context, namespace string, input In) (output Out, _ error) {
	request, err := json.Marshal(input)
	if err != nil {
		return output, err
	}
	if len(request) > mostInput {
		return output, errInput
	}
	key := [3]any{j.name, namespace, sha256.Sum256(request)}
	if limit, known := overLimit.Get(key); known {
		return output, limit.(*LimitError)
	}

	answer, err := sharing.inTurn(ctx, namespace, func() (reply, error) { return children.ask(ctx, j.name, request) })
	if limit, passed := errors.AsType[*LimitError](err); passed {
		overLimit.Add(key, limit, RememberFor)
		return output, limit
	}
	switch {
	case err != nil:
		return output, fmt.Errorf("running the job %s in a child process: %w", j.name, err)
	case answer.Failure != nil:
		return output, answer.Failure
	}
	err = json.Unmarshal(answer.Output, &output)
	return output, err
}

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

// mostPlainActions keeps the parsing of a plain template cheap.
const mostPlainActions = 1000

var fieldAction = regexp.MustCompile(`^(- )? *(\.\w+)+ *( -)?\}\}`)

// IsPlain reports whether a Go template is only text and actions such as {{ .cluster.name }}. One of those can neither loop
// nor swell, and so needs no child.
func IsPlain(template string) bool {
	for range mostPlainActions {
		_, rest, found := strings.Cut(template, "{{")
		if !found {
			return true
		}
		if !fieldAction.MatchString(rest) {
			return false
		}
		template = rest
	}
	return false
}
