package observe

import (
	"sync"

	"github.com/keelson/keelson/internal/fleet"
)

// OneLook lets the readings of many control planes share their policies and their index of the fleet, which would
// otherwise cost each of them as much as the fleet is large. It is for one command or preview, since it never reads again.
// Its zero value is ready for use.
type OneLook struct {
	policies shared[parsedPolicies]
	index    shared[*fleet.Index]
}

// shared is the first answer to a question.
type shared[T any] struct {
	once  sync.Once
	value T
	err   error
}

func (s *shared[T]) get(ask func() (T, error)) (T, error) {
	s.once.Do(func() { s.value, s.err = ask() })
	return s.value, s.err
}

// look returns what a reading shares with others.
func (o *Observer) look() *OneLook {
	if o.OneLook == nil {
		return &OneLook{}
	}
	return o.OneLook
}
