package confine

import (
	"context"
	"errors"
	"sync"
	"time"
)

// mostPerNamespace leaves children for the others, however much one tenant asks.
const mostPerNamespace = mostChildren / 2

// ErrBusy is the answer to an Impatient caller whose namespace has all the children that it may have.
var ErrBusy = errors.New("other templates of this namespace are still running")

// patience is long enough for a child to start and for some ordinary runs to end.
const patience = 500 * time.Millisecond

type impatientKey struct{}

// Impatient is for a caller that holds something which other tenants need, such as one of a controller's workers.
// Under the context that it returns, a run does not wait long behind the others of its namespace.
func Impatient(ctx context.Context) context.Context {
	return context.WithValue(ctx, impatientKey{}, true)
}

// turns shares the children out. A run first queues with its own namespace and only then with everyone, so a tenant's
// backlog is never ahead of another tenant.
type turns struct {
	everyone chan struct{}

	mutex      sync.Mutex
	namespaces map[string]*queue
}

var sharing = &turns{everyone: make(chan struct{}, mostChildren), namespaces: map[string]*queue{}}

// queue is the runs of one namespace. Members counts those that wait as well.
type queue struct {
	running chan struct{}
	members int
}

// inTurn waits for a namespace's turn, which lasts as long as work does.
func (t *turns) inTurn(ctx context.Context, namespace string, work func() (reply, error)) (reply, error) {
	if err := ctx.Err(); err != nil {
		return reply{}, err
	}
	var outOfPatience <-chan time.Time
	if ctx.Value(impatientKey{}) != nil {
		outOfPatience = time.After(patience)
	}
	own := t.join(namespace)
	defer t.leave(namespace)
	for _, running := range []chan struct{}{own.running, t.everyone} {
		select {
		case running <- struct{}{}:
			defer func() { <-running }()
		case <-outOfPatience:
			return reply{}, ErrBusy
		case <-ctx.Done():
			return reply{}, ctx.Err()
		}
		outOfPatience = nil // Only the wait behind its own namespace is cut short.
	}
	return work()
}

func (t *turns) join(namespace string) *queue {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.namespaces[namespace] == nil {
		t.namespaces[namespace] = &queue{running: make(chan struct{}, mostPerNamespace)}
	}
	t.namespaces[namespace].members++
	return t.namespaces[namespace]
}

func (t *turns) leave(namespace string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.namespaces[namespace].members--
	if t.namespaces[namespace].members == 0 {
		delete(t.namespaces, namespace)
	}
}
