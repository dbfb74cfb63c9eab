package breaker

import (
	"context"
	"fmt"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

// DoCached is [DoWithFallback], run once for each key in a request scope; the fallback may be
// nil. Other callers with that key, at the same time or later, get the same value or error.
// Without a scope it returns [ErrNoScope].
//
// The run belongs to all its callers, so it is on another goroutine and is cancelled only when
// the last of them has given up. Its context has the first caller's values and no caller's
// deadline. A result that is still open lasts as long as the scope's context.
func DoCached[K comparable, T any](
	ctx context.Context,
	command *Command,
	key K,
	fn func(context.Context) (T, error),
	fallback func(ctx context.Context, cause error) (T, error),
) (value T, err error) {
	if command.err != nil || !command.settings.Load().on(setting.RequestCacheEnabled) || ctx.Err() != nil {
		return DoWithFallback(ctx, command, fn, fallback)
	}
	s, err := joinRun[T](ctx, command.registry, cacheKey{command, key})
	if err != nil {
		return value, err
	}
	entry, start := s.scope.newLogEntry(command), command.registry.now()
	if s.first {
		s.future.launch(command, &call{entry: &s.entry.run}, fn, fallback)
	}
	if arrived, last := s.await(ctx); !arrived {
		entry.note(command.registry.now()-start, metrics.Cancelled)
		// The last one's cancellation ends the run, which counts it.
		if !last {
			command.count(metrics.Cancelled, 1)
		}
		return value, ctx.Err()
	}
	entry.copyFrom(&s.entry.run, !s.first)
	if !s.first {
		command.count(metrics.CacheHit, 1)
	}
	return s.future.Wait()
}

// ClearCache makes the next [DoCached] with a key run again. Those who are waiting for an
// earlier run still get its result.
func ClearCache[K comparable](ctx context.Context, command *Command, key K) {
	scopeOf(ctx).forget(cacheKey{command, key})
}

// cacheKey's owner is a command or a collapser.
type cacheKey struct{ owner, key any }

type cacheEntry struct {
	future  any // a *Future
	waiters int
	// run collects the run's events, for each caller's line in the request log.
	run logEntry
}

// sharedRun is one caller's share in a cached run.
type sharedRun[T any] struct {
	scope  *scope
	key    cacheKey
	entry  *cacheEntry
	future *Future[T]
	// first is set for the caller who must start the run.
	first bool
}

// joinRun makes the entry before anything runs, so that racing callers cannot both start.
func joinRun[T any](ctx context.Context, r *Registry, key cacheKey) (sharedRun[T], error) {
	s := sharedRun[T]{scope: scopeOf(ctx), key: key}
	if s.scope == nil {
		return s, ErrNoScope
	}
	s.scope.mu.Lock()
	defer s.scope.mu.Unlock()
	s.entry = s.scope.cache[key]
	if s.entry == nil {
		future := newFuture[T](context.WithoutCancel(ctx), r)
		// The result serves the whole request. Work that is detached from that is on its own.
		if ctx.Done() != nil && s.scope.request.Done() != nil && s.scope.request.Err() == nil {
			future.owner = s.scope.request
		}
		s.entry, s.first = &cacheEntry{future: future, run: logEntry{scope: s.scope}}, true
		if s.scope.cache == nil {
			s.scope.cache = map[cacheKey]*cacheEntry{}
		}
		s.scope.cache[key] = s.entry
	}
	var sameType bool
	s.future, sameType = s.entry.future.(*Future[T])
	if !sameType {
		return s, fmt.Errorf("breaker: cache key %v already holds a result of another type", key.key)
	}
	s.entry.waiters++
	return s, nil
}

// await reports whether the result arrived before ctx ended, and if not, whether this caller
// was the last to give up.
func (s *sharedRun[T]) await(ctx context.Context) (arrived, last bool) {
	select {
	case <-s.future.done:
		return true, false
	case <-ctx.Done():
	}
	s.scope.mu.Lock()
	defer s.scope.mu.Unlock()
	if s.entry.waiters > 1 && !s.future.settled.Load() {
		s.entry.waiters--
		return false, false
	}
	// A result that has just come is taken, or it would be neither used nor closed.
	if !s.future.abort(ctx.Err()) {
		return true, false
	}
	// A later caller must start anew, and not wait for a run that was given up.
	if s.scope.cache[s.key] == s.entry {
		delete(s.scope.cache, s.key)
	}
	return false, true
}

func (s *scope) forget(key cacheKey) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.cache, key)
	}
}
