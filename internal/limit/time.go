// Package limit bounds what others control: how long a call takes, how long a message is, and how large YAML grows.
package limit

import (
	"context"
	"fmt"
)

// Time returns what read returns, or the context's error if the context ends first. Passing the context to a
// Kubernetes client is not enough, because its API discovery ignores contexts.
func Time[T any](ctx context.Context, read func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		// The caller's recovery does not reach this goroutine, so a panic here would end the process.
		defer func() {
			if cause := recover(); cause != nil {
				done <- outcome{err: fmt.Errorf("panic: %v", cause)}
			}
		}()
		value, err := read()
		done <- outcome{value: value, err: err}
	}()
	select {
	case result := <-done:
		return result.value, result.err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}
