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

// queue is the runs of one namespace. Members counts those that wait as well.
type queue struct {
	running chan struct{}
	members int
}

func newTurns() *turns {
	return &turns{everyone: make(chan struct{}, mostChildren), namespaces: map[string]*queue{}}
}

// await waits for a turn, and returns the function that ends it.
func (t *turns) await(ctx context.Context, namespace string) (end func(), _ error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var outOfPatience <-chan time.Time
	if ctx.Value(impatientKey{}) != nil {
		outOfPatience = time.After(patience)
	}
	own := t.join(namespace)
	select {
	case own.running <- struct{}{}:
	case <-outOfPatience:
		t.leave(namespace)
		return nil, ErrBusy
	case <-ctx.Done():
		t.leave(namespace)
		return nil, ctx.Err()
	}
	endOwn := func() {
		<-own.running
		t.leave(namespace)
	}
	select {
	case t.everyone <- struct{}{}:
		return func() {
			<-t.everyone
			endOwn()
		}, nil
	case <-ctx.Done():
		endOwn()
		return nil, ctx.Err()
	}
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
