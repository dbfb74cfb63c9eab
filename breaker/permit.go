package breaker

import (
	"context"
	"sync"
	"time"
)

// Permit is a call whose work does not fit in one function, such as a stream. Its holder does
// the work, heeds the deadline, and must call End. It is safe for concurrent use.
type Permit struct {
	context context.Context

	mu    sync.Mutex
	call  call
	ended bool
}

// Begin admits a call as [Do] does, waiting in the pool's queue if need be, and leaves the
// work to its caller. No fallback runs.
func (c *Command) Begin(ctx context.Context) (*Permit, error) {
	if c.err != nil {
		return nil, c.err
	}
	k := call{command: c}
	if k.admit(ctx); k.ticket != nil {
		k.awaitTurn(ctx)
	}
	if !k.ran {
		k.finish(k.refusal, k.sequelOf(k.refusal, false))
		return nil, k.refusalError(ctx)
	}
	return &Permit{context: ctx, call: k}, nil
}

// TimeLeft returns how long until the work should be interrupted, and whether it should at all.
func (p *Permit) TimeLeft() (left time.Duration, limited bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	k := &p.call
	return k.deadline() - k.command.registry.now(), k.settings.interrupts() && !k.timeoutLifted
}

// LiftTimeout lets the rest of the work take any time, unless the timeout has passed already.
func (p *Permit) LiftTimeout() {
	p.mu.Lock()
	defer p.mu.Unlock()
	k := &p.call
	k.timeoutLifted = k.command.registry.now() < k.deadline()
}

// End counts the call by its error, and returns the error that [Do] would. Only the first End
// counts; later ones return their argument.
func (p *Permit) End(err error) error {
	p.mu.Lock()
	k, again := p.call, p.ended
	p.ended = true
	p.mu.Unlock()
	if again {
		return err
	}
	k.end = k.command.registry.now()
	if k.settings.pool != nil {
		k.settings.pool.release()
	}
	if err == nil && k.end < k.deadline() {
		k.succeed()
		return nil
	}
	outcome, err := k.classify(p.context, err)
	k.finish(outcome, k.sequelOf(outcome, false))
	return err
}
