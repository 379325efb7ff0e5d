package confine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	mostChildren = 4
	// keepIdleFor lets a fleet's runs share a few children, since a start costs more than most runs do.
	keepIdleFor = time.Minute
	// giveUpAfter is for a child that gets no processor time, and so never reaches its limit.
	giveUpAfter = 30 * time.Second
)

// pool has no more than mostChildren children, busy and idle together.
type pool struct {
	turns *turns

	mutex sync.Mutex
	busy  int
	// idle has the longest idle child first.
	idle []*child
}

var children = &pool{turns: newTurns()}

func (p *pool) ask(ctx context.Context, job, namespace string, request []byte) (reply, error) {
	endTurn, err := p.turns.await(ctx, namespace)
	if err != nil {
		return reply{}, err
	}
	defer endTurn()
	ctx, cancel := context.WithTimeout(ctx, giveUpAfter)
	defer cancel()

	answer, survivor, err := askOrStart(ctx, p.take(job), job, request)
	p.putBack(survivor)
	return answer, err
}

// askOrStart asks an idle child, or a new one if that is nil or has died meanwhile. It also returns the child if that lives on.
func askOrStart(ctx context.Context, idle *child, job string, request []byte) (_ reply, survivor *child, err error) {
	asked := idle
	if asked == nil {
		if asked, err = startChild(job); err != nil {
			return reply{}, nil, err
		}
	}
	answer, err := asked.ask(ctx, request)
	switch {
	case err == nil:
		return answer, asked, nil
	case idle != nil && errors.Is(err, errDied):
		return askOrStart(ctx, nil, job, request)
	}
	return reply{}, nil, err
}

// take returns an idle child of a job, or else makes room for a new one and returns nil.
func (p *pool) take(job string) *child {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.busy++
	// The latest is taken, so that the others can retire.
	for i, c := range slices.Backward(p.idle) {
		if c.job == job {
			return p.removeIdle(i)
		}
	}
	if p.busy+len(p.idle) > mostChildren {
		p.removeIdle(0).end()
	}
	return nil
}

// putBack follows each take. Its child is nil if none is left.
func (p *pool) putBack(c *child) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.busy--
	if c != nil {
		c.retirement = time.AfterFunc(keepIdleFor, func() { p.retire(c) })
		p.idle = append(p.idle, c)
	}
}

func (p *pool) retire(c *child) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if i := slices.Index(p.idle, c); i >= 0 {
		p.removeIdle(i).end()
	}
}

func (p *pool) removeIdle(i int) *child {
	c := p.idle[i]
	c.retirement.Stop()
	p.idle = slices.Delete(p.idle, i, i+1)
	return c
}
