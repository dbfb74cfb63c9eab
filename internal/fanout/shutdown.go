package fanout

import (
	"context"
	"net/http"
	"sync"
)

// Shutdowns lets endless responses end when their server shuts down. Server.Shutdown does
// not cancel requests; it waits for them, and would wait for a stream for ever.
// The zero value is ready.
type Shutdowns struct {
	// A server's hooks cannot be removed, so each server gets one for all its requests.
	servers sync.Map // *http.Server to context.Context
}

// Context returns the request's context, which also ends when its server shuts down.
func (s *Shutdowns) Context(r *http.Request) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(r.Context())
	server, ok := ctx.Value(http.ServerContextKey).(*http.Server)
	if !ok {
		return ctx, cancel
	}
	fresh, shutDown := context.WithCancel(context.Background())
	running, known := s.servers.LoadOrStore(server, fresh)
	if known {
		shutDown()
	} else {
		server.RegisterOnShutdown(shutDown)
	}
	stop := context.AfterFunc(running.(context.Context), cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
