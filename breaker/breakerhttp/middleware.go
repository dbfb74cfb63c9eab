package breakerhttp

import (
	"cmp"
	"net/http"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/internal/adapter"
)

// Middleware runs each request as the command that its route pattern names, such as
// "GET /users/{id}", in a request scope. Put it directly around an [http.ServeMux] or around one
// of its handlers; anywhere else there is no pattern, and every request shares the command "http".
//
// A route is measured and its concurrency limited. It has a circuit or a timeout only if these
// options, or its own entry in a settings file, ask for one: see [breaker.Inbound]. A 5xx status
// or a panic is a failure. A refused request gets 503, or 429 if it was over the rate limit, with
// Retry-After.
//
// The handler runs on the request's own goroutine. A timeout is the deadline of its context until
// it starts its response; if it returns after that deadline without one, the client gets 504.
func Middleware(reg *breaker.Registry, options ...breaker.Option) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		mux, aroundMux := next.(*http.ServeMux)
		if aroundMux {
			return protect(reg, func(r *http.Request) string { return patternIn(mux, r) }, options, next, true)
		}
		return protect(reg, func(r *http.Request) string { return cmp.Or(r.Pattern, "http") }, options, next, false)
	}
}

func patternIn(mux *http.ServeMux, r *http.Request) string {
	_, pattern := mux.Handler(r)
	// When it redirects a CONNECT, the mux gives the request's own path for the pattern.
	if r.Method == http.MethodConnect && pattern != "" {
		return http.MethodConnect
	}
	return pattern
}

// NamedMiddleware is [Middleware] for other routers. A request for which name returns ""
// goes through unprotected.
func NamedMiddleware(reg *breaker.Registry, name func(*http.Request) string, options ...breaker.Option) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler { return protect(reg, name, options, next, false) }
}

func protect(reg *breaker.Registry, name func(*http.Request) string, options []breaker.Option, next http.Handler, nameIsPattern bool) http.Handler {
	options = adapter.RouteOptions(options)
	serve := func(w http.ResponseWriter, r *http.Request) int {
		next.ServeHTTP(w, r)
		return http.StatusOK
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		route := name(r)
		if route == "" {
			next.ServeHTTP(w, r)
			return
		}
		command := reg.Command(route, options...)
		status, err := adapter.Serve(command, w, r, serve)
		if err == nil {
			return
		}
		// A refused request never reached the mux, and outer middleware still wants to know its route.
		if nameIsPattern {
			r.Pattern = route
		}
		if command.Err() != nil {
			http.Error(w, err.Error(), status)
		} else {
			http.Error(w, http.StatusText(status), status)
		}
	})
}
