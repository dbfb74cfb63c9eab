package breaker

import (
	"context"

	"github.com/fusebox/fusebox/metrics"
)

func runFallback[T any](
	ctx context.Context, k *call, outcome metrics.Count, cause error, fallback func(context.Context, error) (T, error),
) (value T, err error) {
	// The circuit should not wait for a slow fallback to hear of an error. It has no use for
	// a short circuit, so that is counted together with its fallback, in one step.
	if outcome != metrics.ShortCircuited {
		k.finish(outcome, stillToCome)
	}
	c := k.command
	l, hint := c.fallbacks.tryLane()
	if l == nil {
		var entered bool
		if l, entered = c.enterFallbackGate(hint, k.end); !entered {
			k.finishFallback(nil, outcome, metrics.FallbackRejected)
			return value, fallbackRejected(cause)
		}
	}
	result := metrics.FallbackFailure
	defer func() {
		if outcome != metrics.ShortCircuited || result != metrics.FallbackSuccess ||
			l == nil || !c.quiet(k.end) || !l.leaveNote(0) {
			k.finishFallback(l, outcome, result)
		}
	}()
	if value, err = fallback(ctx, cause); err != nil {
		return value, fallbackFailed(cause, err)
	}
	result = metrics.FallbackSuccess
	return value, nil
}

func (k *call) finishFallback(l *lane, outcome, result metrics.Count) {
	c := k.command
	if k.ran {
		k.end = c.registry.now()
	}
	c.lockAt(k.end)
	defer c.mu.Unlock()
	if result != metrics.FallbackRejected {
		c.fallbacks.leave(l)
	}
	b := c.window.current()
	b.countSequel(result)
	if k.ran {
		b.totalOnly.Record(int64(micros(k.end-k.start)), 1)
	}
	if outcome == metrics.ShortCircuited {
		b.counts[outcome]++
		c.collectNotes()
		c.quietIfOpen()
	}
}
