package breaker

import (
	"context"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// call is the bookkeeping of one Do. It lives on the caller's stack.
type call struct {
	command  *Command
	settings *settings
	// admittedBy is the phase in which the call has a say, if any.
	admittedBy *phase
	start, end time.Duration
	lane       *lane
	// ran is whether the call took a permit and started its function, and abandoned whether
	// the caller left before the function returned.
	ran, abandoned bool
}

// stillToCome stands for the second event of a call whose fallback is about to run, and
// nothingMore for that of a call which has none.
const (
	stillToCome = metrics.NumEvents + iota
	nothingMore
)

// passCircuit reports whether the circuit lets the call through.
func (k *call) passCircuit() bool {
	if k.settings.forceOpen {
		return false
	}
	if p := k.command.phase.Load(); p.state == Closed {
		k.admittedBy = p
		return true
	} else if k.admittedBy = k.command.admitWhileOpen(p, k.settings, k.start); k.admittedBy == nil {
		return k.settings.forceClosed
	}
	// The hooks have run meanwhile, and their time is not the function's.
	k.start = k.command.registry.now()
	return true
}

// takePermit reports whether there is room for the call.
func (k *call) takePermit() bool {
	if p := k.settings.pool; p != nil && !p.acquire(k.start) {
		return false
	}
	c := k.command
	l, hint := c.runs.tryLane()
	k.lane, k.ran = l, true
	if l == nil {
		k.lane, k.ran = c.enterRunGate(hint, k.settings, k.start)
	}
	return k.ran
}

func (k *call) deadline() time.Duration {
	if k.settings.timeout == 0 {
		return never
	}
	return k.start + k.settings.timeout
}

// succeed is finish for the commonest outcome, without the lock where it can be.
func (k *call) succeed() {
	c := k.command
	if k.lane == nil || !c.quiet(k.end) || k.admittedBy != c.phase.Load() || k.admittedBy.state != Closed ||
		!k.lane.leaveNote(micros(k.end-k.start)) {
		k.finish(metrics.Success, nothingMore)
	} else if !c.quiet(k.end) {
		// An error ended meanwhile, and may have been judged without this note.
		c.lockAt(k.end)
		c.openIfUnhealthy(k.end)
		c.unlockAndRunHooks()
	}
}

// classify names the outcome of a call that ran and did not simply succeed, and returns its error.
func (k *call) classify(ctx context.Context, err error) (metrics.Count, error) {
	switch {
	case k.end >= k.deadline():
		// The function's error must not show through if it would excuse the timeout elsewhere.
		if IsBadRequest(err) {
			err = nil
		}
		return metrics.Timeout, because((*timeoutError)(k.command), err)
	case k.abandoned || callerGaveUp(ctx):
		return metrics.Cancelled, cancellation(ctx, err)
	case IsBadRequest(err):
		return metrics.BadRequest, err
	}
	return metrics.Failure, err
}

// callerGaveUp also looks at the deadline itself: a socket given the same one can time out
// just before the context's timer fires.
func callerGaveUp(ctx context.Context) bool {
	if ctx.Err() != nil {
		return true
	}
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) <= 0
}

// finish frees the call's permit, counts its outcome and what followed from it, and lets
// the circuit judge.
func (k *call) finish(outcome, sequel metrics.Count) {
	c := k.command
	c.lockAt(k.end)
	b := c.window.current()
	b.counts[outcome]++
	b.countSequel(sequel)
	if k.ran {
		c.runs.leave(k.lane)
		recorder := &b.both
		if sequel == stillToCome || outcome == metrics.Cancelled {
			recorder = &b.functionOnly
		}
		recorder.Record(int64(micros(k.end-k.start)), 1)
		if k.lane != nil && outcome == metrics.Success {
			c.collectNotes()
		}
	}
	c.judge(k.admittedBy, outcome, k.end)
	c.unlockAndRunHooks()
}

func (b *bucket) countSequel(sequel metrics.Count) {
	if sequel >= metrics.NumEvents {
		return
	}
	b.counts[sequel]++
	if sequel != metrics.FallbackSuccess && sequel != metrics.ErrorReturned {
		b.counts[metrics.ErrorReturned]++
	}
}
