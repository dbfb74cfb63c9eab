// Package breakerecho protects the routes of an echo server with breaker commands:
//
//	e := echo.New()
//	e.Use(breakerecho.Middleware(reg, breaker.MaxConcurrent(100)))
//
// Each route is one command. Handlers stay on the request's own goroutine.
package breakerecho

import (
	"errors"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/internal/adapter"
)

// Middleware runs each request as the command that its method and route name, such as
// "GET /users/:id". It behaves as breakerhttp.Middleware does, and also counts the error that a
// handler returns by its status. A refusal is an [*echo.HTTPError] that wraps the breaker's error.
//
// Add it with Use or to a route. Under Pre no route is known yet, and it does nothing.
func Middleware(reg *breaker.Registry, options ...breaker.Option) echo.MiddlewareFunc {
	options = adapter.RouteOptions(options)
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) (err error) {
			if c.Path() == "" {
				return next(c)
			}
			request, response := c.Request(), c.Response()
			original := response.Writer
			var ours *http.Request
			defer func() {
				// The original request is put back, unless the handler has set one of its own, which outer
				// middleware expects to see.
				if c.Request() == ours {
					c.SetRequest(request)
				}
				response.Writer = original
			}()
			command := reg.Command(knownMethod(request.Method)+" "+c.Path(), options...)
			status, refusal := adapter.Serve(command, original, request, func(w http.ResponseWriter, r *http.Request) int {
				response.Writer = w
				ours = r
				c.SetRequest(r)
				err = next(c)
				return statusOf(err)
			})
			if refusal != nil {
				return echo.NewHTTPError(status).SetInternal(refusal)
			}
			return err
		}
	}
}

// knownMethod maps unusual methods to "OTHER", so that clients cannot create commands by inventing
// methods.
func knownMethod(method string) string {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions:
		return method
	}
	return "OTHER"
}

func statusOf(err error) int {
	if err == nil {
		return http.StatusOK
	}
	if known, ok := errors.AsType[*echo.HTTPError](err); ok {
		return known.Code
	}
	if binding, ok := errors.AsType[*echo.BindingError](err); ok {
		return binding.Code
	}
	return http.StatusInternalServerError
}
