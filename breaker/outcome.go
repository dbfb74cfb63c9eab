package breaker

import (
	"context"
	"errors"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

// verdict is what an attempt says about the dependency. The outcome says what the caller got,
// which may be an error that is not the dependency's fault.
type verdict uint8

const (
	saysNothing verdict = iota
	answered
	// wasSlow is for an attempt that was given up, but not before it had become slow.
	wasSlow
	failed
)

// conclude sets the outcome and the verdict of an attempt that has stopped, and returns the
// error for its caller.
func (a *attempt) conclude(ctx context.Context, err error) error {
	if err == nil && !a.late && !a.abandoned {
		a.outcome, a.verdict = metrics.Success, answered
		return nil
	}
	return a.concludeWith(contextError(ctx), err)
}

// concludeWith is given the reason why the caller left, if it did.
func (a *attempt) concludeWith(left, err error) error {
	switch {
	case a.late:
		a.timedOut()
		// The function's error must not show through if it would excuse the timeout elsewhere.
		if markedClass(err) != AsUsual {
			err = nil
		}
		return because((*timeoutError)(a.command), err)
	case left != nil:
		a.wasLeft(errors.Is(left, context.DeadlineExceeded))
		return because(left, err)
	}
	a.countAs(a.command.classify(a.settings, err), err)
	return err
}

func (a *attempt) countAs(class Class, err error) {
	switch class {
	case AsSuccess:
		a.outcome, a.verdict = metrics.Success, answered
	case AsBadRequest:
		a.outcome, a.verdict = metrics.BadRequest, answered
	case AsIgnored:
		a.outcome = metrics.Cancelled
	default:
		a.outcome = metrics.Failure
		// A refusal by a command within this one is ours, and not the dependency's.
		if _, refused := errors.AsType[*RefusedError](err); !refused {
			a.verdict, a.retryAfter = failed, retryAfterOf(err)
		}
	}
}

// timedOut blames the dependency unless the time went elsewhere: in our own queue, or waiting
// for the caller's data.
func (a *attempt) timedOut() {
	a.outcome = metrics.Timeout
	hadAllTheTime := a.began == a.start && a.silence() >= a.settings.duration(setting.Timeout)
	if hadAllTheTime || a.command.isOverdue(a, true) {
		a.verdict = failed
	}
}

// wasLeft tells a caller who was impatient from one who gave up on a dependency that hangs.
func (a *attempt) wasLeft(byDeadline bool) {
	a.outcome, a.callerLeft = metrics.Cancelled, true
	switch {
	case a.command.isOverdue(a, byDeadline):
		a.outcome, a.verdict = metrics.Timeout, failed
	case a.answering && byDeadline:
		a.verdict = answered
	case a.answering:
		// Cancelling is how a caller says that it has had enough of a stream.
		a.outcome, a.verdict = metrics.Success, answered
	case a.isSlow() && a.silence() >= a.took:
		a.verdict = wasSlow
	}
}

// silence returns for how long the attempt had been waiting for the dependency when it ended.
func (a *attempt) silence() time.Duration {
	if a.progress == nil {
		return a.end - a.began
	}
	return max(0, a.end-max(a.began, time.Duration(a.progress.waitingSince.Load())))
}

// answerTime returns the longest that the attempt had to wait for the dependency.
func (a *attempt) answerTime() time.Duration {
	if a.progress == nil {
		return a.took
	}
	return max(a.took, time.Duration(a.progress.longestWait.Load()))
}

// contextError is ctx.Err, but also looks at the deadline itself: a socket given the same one
// can time out just before the context's timer fires.
func contextError(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		return context.DeadlineExceeded
	}
	return nil
}

// Record counts a call that something else ran, as [Do] would have counted it. It is for a call
// that another library protects, or that is timed already.
//
// A call that took the whole [Timeout] is a timeout, whatever its error. An error that matches
// [context.Canceled] or [context.DeadlineExceeded] is taken as the caller's leaving, unless it is
// marked or classified, and one that matches an error of this package, such as [ErrOpen], as that outcome.
//
// The circuit opens and closes by these calls as by any others, but cannot refuse them.
func (c *Command) Record(took time.Duration, err error) {
	if c.err != nil {
		return
	}
	a := attempt{command: c, settings: c.settings.Load(), start: c.registry.now()}
	a.end = a.start
	switch {
	case errors.Is(err, ErrOpen):
		a.outcome = metrics.ShortCircuited
	case errors.Is(err, ErrRateLimited):
		a.outcome = metrics.RateLimited
	case errors.Is(err, ErrRejected) && a.settings.pool != nil:
		a.outcome = metrics.PoolRejected
	case errors.Is(err, ErrRejected):
		a.outcome = metrics.SemaphoreRejected
	default:
		a.replay(max(0, min(took, never)), err)
	}
	k := call{attempt: a}
	k.record(k.fallbackOutcome(false))
}

// replay makes the attempt one that has just run for some time and returned err.
func (a *attempt) replay(took time.Duration, err error) {
	a.passCircuit()
	now := a.end
	a.ran, a.start, a.began = true, now-took, now-took
	a.stop(now)
	switch {
	case errors.Is(err, ErrTimeout):
		a.outcome, a.verdict = metrics.Timeout, failed
	case !a.late && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)):
		if class := a.command.classify(a.settings, err); class != AsUsual {
			a.countAs(class, err)
		} else {
			a.wasLeft(errors.Is(err, context.DeadlineExceeded))
		}
	default:
		_ = a.conclude(context.Background(), err)
	}
}
