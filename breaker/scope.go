package breaker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
)

// ErrNoScope means that a call needs a request scope, and its context has none.
var ErrNoScope = errors.New("breaker: the context has no request scope; call breaker.WithScope where the request starts")

// scope is what the calls of one request share.
type scope struct {
	// request is the context that the scope was made for.
	request context.Context

	// mu protects the fields below, and the entries in the log and the cache.
	mu       sync.Mutex
	log      []*logEntry
	cache    map[cacheKey]*cacheEntry
	batchers map[any]any // by *Collapser
}

type scopeKey struct{}

// scopesInUse spares a program that has no scopes from searching each call's context for one.
var scopesInUse atomic.Bool

// WithScope returns a context for one request, with an empty request cache, request log and
// set of batches. Every goroutine that is given the context shares them. There is nothing to
// close: the request ends when its context does.
func WithScope(ctx context.Context) context.Context {
	if !scopesInUse.Load() {
		scopesInUse.Store(true)
	}
	return context.WithValue(ctx, scopeKey{}, &scope{request: ctx})
}

// HasScope reports whether a context descends from [WithScope].
func HasScope(ctx context.Context) bool { return scopeOf(ctx) != nil }

func scopeOf(ctx context.Context) *scope {
	s, _ := ctx.Value(scopeKey{}).(*scope)
	return s
}
