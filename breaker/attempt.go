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
	settings *commandSettings
	// admittedBy is the circuit's phase that let the attempt through, if one did. The circuit
	// ignores the outcome once that phase has ended.
	admittedBy *generation
	// requestedAt is when the attempt was asked for, and began when its function started: later,
	// after a queue.
	requestedAt, startedAt, endedAt time.Duration
	// latency is the attempt's latency. For a stream it is shorter than from began to end.
	latency time.Duration
	// ticket is the attempt's place in its pool's queue, while it has one.
	ticket *ticket
	// slot is the attempt's way out of the command's gate, if it has one.
	slot *fastSlot
	// fallbackSlot is set if the attempt was counted by claiming a place for its fallback.
	fallbackSlot *fastSlot
	// context is the function's, unless that is the caller's own.
	context *callContext
	// progress is set if the work says when it is waiting for the dependency.
	progress *progress
	// retryAfter is how long the dependency asked to be left alone.
	retryAfter time.Duration

	outcome metrics.Outcome
	verdict verdict
	// ran is whether the function started, and holdsSemaphore whether it still counts as active.
	ran, holdsSemaphore bool
	// pastDeadline is whether the timeout passed before the function returned, and abandoned whether
	// the caller did not wait for it.
	pastDeadline, abandoned bool
	callerLeft              bool
	forcedOpen              bool
	// answerStarted is whether an answer has begun to arrive, and heard whether the circuit knows.
	answerStarted, answerRecorded bool
}

// admit decides, without waiting, whether the attempt runs, queues or is refused.
func (a *attempt) admit(ctx context.Context, c *Command) {
	s := c.settings.Load()
	a.command = c
	a.settings = s
	a.requestedAt = c.registry.now()
	a.endedAt = a.requestedAt
	enforced := !s.on(setting.ObserveOnly)
	switch {
	case ctx.Err() != nil:
		a.outcome = metrics.Cancelled
	case !a.circuitAllows() && enforced:
		a.outcome = metrics.ShortCircuited
	case s.limiter != nil && enforced && !s.limiter.allow():
		a.outcome = metrics.RateLimited
	case s.pool == nil:
		a.acquireSemaphore(a.requestedAt)
	default:
		a.acquirePool(enforced)
	}
}

// circuitAllows reports whether the circuit lets the attempt through.
func (a *attempt) circuitAllows() bool {
	s := a.settings
	if !s.on(setting.CircuitEnabled) {
		return true
	}
	if s.on(setting.ForceOpen) {
		a.forcedOpen = true
		return false
	}
	gen := a.command.circuit.generation.Load()
	if gen.state == Closed {
		a.admittedBy = gen
		return true
	}
	if gen.isProbeDue(a.requestedAt) {
		a.tryToProbe()
	}
	return a.admittedBy != nil || s.on(setting.ForceClosed)
}

func (a *attempt) isProbe() bool { return a.admittedBy != nil && a.admittedBy.state == HalfOpen }

func (a *attempt) tryToProbe() {
	c := a.command
	c.mu.Lock()
	a.admittedBy = c.circuit.admitProbe(a.settings.settingValues, a.requestedAt)
	c.publishState(a.requestedAt)
	c.unlockAndRunHooks()
	// The hooks' time is not the function's.
	a.requestedAt = c.registry.now()
	a.endedAt = a.requestedAt
}

func (a *attempt) acquirePool(enforced bool) {
	var acquired bool
	acquired, a.ticket = a.settings.pool.acquire(a.requestedAt, enforced)
	if acquired {
		a.acquireSemaphore(a.requestedAt)
	} else {
		a.outcome = metrics.PoolRejected
	}
}

func (a *attempt) releasePool() {
	if a.settings.pool != nil {
		a.settings.pool.release()
	}
}

// acquireSemaphore takes the command's own place, which only an inline attempt can be denied.
func (a *attempt) acquireSemaphore(now time.Duration) {
	slot, hint := a.command.runs.trySlot(0)
	a.ran = true
	if slot == nil {
		slot, a.ran = a.command.acquireRunSemaphore(hint, a.settings, now)
		a.outcome = metrics.SemaphoreRejected
	}
	a.slot = slot
	a.holdsSemaphore = a.ran
	a.startedAt = now
}

// waitInQueue waits in the pool's queue, until the deadline at most.
func (a *attempt) waitInQueue(ctx context.Context) {
	r := a.command.registry
	p := a.settings.pool
	expiry := time.NewTimer(a.initialDeadline() - r.now())
	defer expiry.Stop()
	select {
	case <-a.ticket.granted:
	case <-expiry.C:
	case <-ctx.Done():
	}
	a.endedAt = r.now()
	switch {
	case a.endedAt >= a.initialDeadline():
		a.outcome = metrics.Timeout
		p.withdraw(a.ticket)
	case ctx.Err() != nil:
		a.outcome = metrics.Cancelled
		p.withdraw(a.ticket)
	default:
		p.startQueued(a.endedAt)
		a.acquireSemaphore(a.endedAt)
	}
}

// initialDeadline returns when the timeout passes, as it stood at the start.
func (a *attempt) initialDeadline() time.Duration {
	timeout := a.settings.duration(setting.Timeout)
	if timeout != 0 {
		return a.requestedAt + timeout
	}
	return never
}

// currentDeadline returns when the timeout passes, which a permit may have put off.
func (a *attempt) currentDeadline() time.Duration {
	if a.context != nil {
		return a.context.currentDeadline()
	}
	return a.initialDeadline()
}

// stop notes that the function has returned, or that its caller has stopped waiting.
func (a *attempt) stop(now time.Duration) {
	a.endedAt = now
	a.latency = now - a.startedAt
	a.pastDeadline = now >= a.currentDeadline()
}

func (a *attempt) openError() error {
	if a.forcedOpen {
		return (*forcedOpenError)(a.command)
	}
	return (*openError)(a.command)
}

// refusalError returns the error of an attempt that did not run.
func (a *attempt) refusalError(ctx context.Context) error {
	switch a.outcome {
	case metrics.ShortCircuited:
		return a.openError()
	case metrics.RateLimited:
		return (*rateLimitedError)(a.command)
	case metrics.Timeout:
		return (*timeoutError)(a.command)
	case metrics.Cancelled:
		return ctx.Err()
	default:
		return (*rejectedError)(a.command)
	}
}
