package breakerhttp

import (
	"cmp"
	"net/http"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/internal/guard"
)

// Middleware runs each request as the command that its route pattern names, such as
// "GET /users/{id}", in a request scope. Put it directly around an [http.ServeMux] or around one
// of its handlers; anywhere else there is no pattern, and every request shares the command "http".
//
// A refused request gets 503, or 429 if it was over the rate limit, with Retry-After. A 5xx
// status or a panic is a failure. The handler runs on the request's own goroutine: if it has not
// started its response by the timeout, its context is cancelled, and if it then returns without
// one the client gets 504.
func Middleware(reg *breaker.Registry, options ...breaker.Option) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		name := func(r *http.Request) string { return cmp.Or(r.Pattern, "http") }
		if mux, ok := next.(*http.ServeMux); ok {
			name = func(r *http.Request) string { return patternIn(mux, r) }
		}
		return NamedMiddleware(reg, name, options...)(next)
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
	options = breaker.WithDefaults(options, breaker.Inline())
	return func(next http.Handler) http.Handler {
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
			if status, err := guard.Serve(command, w, r, serve); command.Err() != nil {
				http.Error(w, err.Error(), status)
			} else if err != nil {
				http.Error(w, http.StatusText(status), status)
			}
		})
	}
}
