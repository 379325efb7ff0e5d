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
	mutex sync.Mutex
	busy  int
	// idle has the longest idle child first.
	idle []*child
}

var children pool

// ask has a child do a job once. The caller must have its turn.
func (p *pool) ask(ctx context.Context, job string, request []byte) (answer reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, giveUpAfter)
	defer cancel()
	c := p.take(job)
	if c != nil {
		answer, err = c.ask(ctx, request)
	}
	// An idle child may have died meanwhile.
	if c == nil || errors.Is(err, errDied) {
		if c, err = startChild(job); err == nil {
			answer, err = c.ask(ctx, request)
		}
	}
	p.putBack(c, err == nil)
	return answer, err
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

// putBack follows each take. It keeps the child if that is alive.
func (p *pool) putBack(c *child, alive bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.busy--
	if alive {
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
