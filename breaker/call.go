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
	// start is when the call was made, and began when its function was: later, after a queue.
	start, began, end time.Duration
	lane              *lane
	// ticket is the call's place in its pool's queue, while it has one.
	ticket *ticket
	// entry is its line in the request log, if there is one.
	entry *logEntry
	// uninterrupted, if set, is the function's context in place of the one that the call waits on.
	uninterrupted context.Context
	// refusal is the outcome of a call whose function does not run.
	refusal metrics.Count
	// ran is whether the call took a permit and started its function, and abandoned whether
	// the caller left before the function returned.
	ran, abandoned bool
	timeoutLifted  bool
}

// stillToCome stands for the second event of a call whose fallback is about to run, and
// nothingMore for that of a call which has none.
const (
	stillToCome = metrics.NumEvents + iota
	nothingMore
)

func (k *call) deadline() time.Duration {
	if k.settings.timeout == 0 || k.timeoutLifted {
		return never
	}
	return k.start + k.settings.timeout
}

func (k *call) functionContext(ctx context.Context) context.Context {
	if k.uninterrupted != nil {
		return k.uninterrupted
	}
	return ctx
}

// succeed is finish for the commonest outcome, without the lock where it can be.
func (k *call) succeed() {
	c := k.command
	if k.lane == nil || !c.quiet(k.end) || k.admittedBy != c.phase.Load() || k.admittedBy.state != Closed ||
		k.began != k.start || !k.lane.leaveNote(micros(k.end-k.start)) {
		k.finish(metrics.Success, nothingMore)
		return
	}
	k.log(metrics.Success, nothingMore)
	if !c.quiet(k.end) {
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

// sequelOf returns what follows from an outcome other than success.
func (k *call) sequelOf(outcome metrics.Count, hasFallback bool) metrics.Count {
	switch {
	case outcome == metrics.Cancelled:
		return nothingMore
	case outcome == metrics.BadRequest:
		return metrics.ErrorReturned
	case !k.settings.fallbackEnabled:
		return metrics.FallbackDisabled
	case !hasFallback:
		return metrics.FallbackMissing
	}
	return stillToCome
}

func (k *call) log(outcome, sequel metrics.Count) {
	if k.entry != nil {
		k.entry.note(k.end-k.start, outcome, sequel)
	}
}

// finish frees the call's permit, counts its outcome and what followed from it, and lets
// the circuit judge.
func (k *call) finish(outcome, sequel metrics.Count) {
	k.log(outcome, sequel)
	c := k.command
	c.lockAt(k.end)
	b := c.window.bucketFor(k.end)
	b.counts[outcome]++
	b.countSequel(sequel)
	if k.ran {
		c.runs.leave(k.lane)
		switch own := int64(micros(k.end - k.began)); {
		case sequel == stillToCome || outcome == metrics.Cancelled:
			b.functionOnly.Record(own, 1)
		case k.began != k.start:
			b.functionOnly.Record(own, 1)
			b.totalOnly.Record(int64(micros(k.end-k.start)), 1)
		default:
			b.both.Record(own, 1)
		}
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
