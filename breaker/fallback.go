package breaker

import (
	"context"
	"maps"
	"reflect"

	"github.com/fusebox/fusebox/metrics"
)

// SetGroupFallback gives a fallback to every command of a [Group], for the calls that return
// a T and bring no fallback of their own. A group may have one for each type.
func SetGroupFallback[T any](reg *Registry, group string, fallback func(ctx context.Context, cause error) (T, error)) {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	all := map[fallbackKey]any{}
	if old := reg.groupFallbacks.Load(); old != nil {
		maps.Copy(all, *old)
	}
	all[fallbackKey{group, reflect.TypeFor[T]()}] = fallback
	reg.groupFallbacks.Store(&all)
}

type fallbackKey struct {
	group  string
	result reflect.Type
}

func groupFallback[T any](k *call) (fallback func(context.Context, error) (T, error)) {
	if all := k.command.registry.groupFallbacks.Load(); all != nil {
		fallback, _ = (*all)[fallbackKey{k.settings.group, reflect.TypeFor[T]()}].(func(context.Context, error) (T, error))
	}
	return fallback
}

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
		} else {
			k.log(outcome, result)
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
	k.log(outcome, result)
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
		c.window.bucketFor(k.end).counts[outcome]++
		c.collectNotes()
		c.quietIfOpen()
	}
}
