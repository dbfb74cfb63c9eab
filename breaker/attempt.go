package breaker

import (
	"context"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

// attempt is one try at the dependency. It is admitted, runs, is concluded and is recorded.
type attempt struct {
	command  *Command
	settings *settings
	// admittedBy is the circuit's phase that let the attempt through, if one did. The circuit
	// ignores the outcome once that phase has ended.
	admittedBy *phase
	// start is when the attempt was asked for, and began when its function started: later,
	// after a queue.
	start, began, end time.Duration
	// took is the attempt's latency. For a stream it is shorter than from began to end.
	took time.Duration
	// ticket is the attempt's place in its pool's queue, while it has one.
	ticket *ticket
	// lane is the attempt's way out of the command's gate, if it has one.
	lane *lane
	// fallbackLane is set if the attempt was counted by claiming a place for its fallback.
	fallbackLane *lane
	// context is the function's, unless that is the caller's own.
	context *callContext
	// progress is set if the work says when it is waiting for the dependency.
	progress *progress
	// retryAfter is how long the dependency asked to be left alone.
	retryAfter time.Duration

	outcome metrics.Outcome
	verdict verdict
	// ran is whether the function started, and inGate whether it still counts as active.
	ran, inGate bool
	// late is whether the timeout passed before the function returned, and abandoned whether
	// the caller did not wait for it.
	late, abandoned bool
	callerLeft      bool
	forced          bool
	// answering is whether an answer has begun to arrive, and heard whether the circuit knows.
	answering, heard bool
}

// admit decides, without waiting, whether the attempt runs, queues or is refused.
func (a *attempt) admit(ctx context.Context, c *Command) {
	s := c.settings.Load()
	a.command, a.settings = c, s
	a.start = c.registry.now()
	a.end = a.start
	enforced := !s.on(setting.ObserveOnly)
	switch {
	case ctx.Err() != nil:
		a.outcome = metrics.Cancelled
	case !a.passCircuit() && enforced:
		a.outcome = metrics.ShortCircuited
	case s.limiter != nil && enforced && !s.limiter.allow():
		a.outcome = metrics.RateLimited
	case s.pool == nil:
		a.enterGate(a.start)
	default:
		a.enterPool(enforced)
	}
}

// passCircuit reports whether the circuit lets the attempt through.
func (a *attempt) passCircuit() bool {
	s := a.settings
	if !s.on(setting.CircuitEnabled) {
		return true
	}
	if s.on(setting.ForceOpen) {
		a.forced = true
		return false
	}
	p := a.command.circuit.phase.Load()
	if p.state == Closed {
		a.admittedBy = p
		return true
	}
	if p.wantsProbe(a.start) {
		a.askToProbe()
	}
	return a.admittedBy != nil || s.on(setting.ForceClosed)
}

func (a *attempt) isProbe() bool { return a.admittedBy != nil && a.admittedBy.state == HalfOpen }

func (a *attempt) askToProbe() {
	c := a.command
	c.mu.Lock()
	a.admittedBy = c.circuit.admitProbe(a.settings.values, a.start)
	c.announce(a.start)
	c.unlockAndRunHooks()
	// The hooks' time is not the function's.
	a.start = c.registry.now()
	a.end = a.start
}

func (a *attempt) enterPool(enforced bool) {
	var room bool
	room, a.ticket = a.settings.pool.acquire(a.start, enforced)
	if room {
		a.enterGate(a.start)
	} else {
		a.outcome = metrics.PoolRejected
	}
}

func (a *attempt) leavePool() {
	if a.settings.pool != nil {
		a.settings.pool.release()
	}
}

// enterGate takes the command's own place, which only an inline attempt can be denied.
func (a *attempt) enterGate(now time.Duration) {
	l, hint := a.command.runs.tryLane(0)
	a.ran = true
	if l == nil {
		l, a.ran = a.command.enterRunGate(hint, a.settings, now)
		a.outcome = metrics.SemaphoreRejected
	}
	a.lane, a.inGate, a.began = l, a.ran, now
}

// awaitTurn waits in the pool's queue, until the deadline at most.
func (a *attempt) awaitTurn(ctx context.Context) {
	r, p := a.command.registry, a.settings.pool
	expiry := time.NewTimer(a.deadline() - r.now())
	defer expiry.Stop()
	select {
	case <-a.ticket.granted:
	case <-expiry.C:
	case <-ctx.Done():
	}
	a.end = r.now()
	switch {
	case a.end >= a.deadline():
		a.outcome = metrics.Timeout
		p.withdraw(a.ticket)
	case ctx.Err() != nil:
		a.outcome = metrics.Cancelled
		p.withdraw(a.ticket)
	default:
		p.useGrant(a.end)
		a.enterGate(a.end)
	}
}

// deadline returns when the timeout passes, as it stood at the start.
func (a *attempt) deadline() time.Duration {
	if timeout := a.settings.duration(setting.Timeout); timeout != 0 {
		return a.start + timeout
	}
	return never
}

// due returns when the timeout passes, which a permit may have put off.
func (a *attempt) due() time.Duration {
	if a.context != nil {
		return a.context.due()
	}
	return a.deadline()
}

// stop notes that the function has returned, or that its caller has stopped waiting.
func (a *attempt) stop(now time.Duration) {
	a.end, a.took = now, now-a.began
	a.late = now >= a.due()
}

func (a *attempt) openError() error {
	if a.forced {
		return (*forcedError)(a.command)
	}
	return (*openError)(a.command)
}

// refusalError returns the error of an attempt that did not run.
func (a *attempt) refusalError(ctx context.Context) error {
	switch a.outcome {
	case metrics.ShortCircuited:
		return a.openError()
	case metrics.RateLimited:
		return (*limitedError)(a.command)
	case metrics.Timeout:
		return (*timeoutError)(a.command)
	case metrics.Cancelled:
		return ctx.Err()
	default:
		return (*rejectedError)(a.command)
	}
}
