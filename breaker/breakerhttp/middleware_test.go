package breakerhttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/breakerhttp"
	m "github.com/fusebox/fusebox/metrics"
)

func send(handler http.Handler, method, path string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, httptest.NewRequest(method, path, nil))
	return recorder
}

func guarded(reg *breaker.Registry, handler http.HandlerFunc) http.Handler {
	return breakerhttp.Middleware(reg)(handler)
}

func TestCommandIsTheRoutePattern(t *testing.T) {
	reply := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.True(t, breaker.HasScope(r.Context()))
		status, _ := strconv.Atoi(r.PathValue("status"))
		w.WriteHeader(status)
	})
	aroundMux, aroundRoute := breaker.NewRegistry(), breaker.NewRegistry()
	mux := http.NewServeMux()
	mux.Handle("GET /reply/{status}", breakerhttp.Middleware(aroundRoute)(reply))
	mux.Handle("/tree/{id}/", reply)
	handler := breakerhttp.Middleware(aroundMux, breaker.Timeout(0))(mux)
	for _, status := range []int{200, 201, 404, 500} {
		assert.Equal(t, status, send(handler, http.MethodGet, "/reply/"+strconv.Itoa(status)).Code)
		send(handler, http.MethodGet, "/unknown/"+strconv.Itoa(status))
	}
	for _, reg := range []*breaker.Registry{aroundMux, aroundRoute} {
		require.Len(t, reg.Commands(), 1)
		counts := countsOf(reg, "GET /reply/{status}")
		assert.Equal(t, []int64{2, 1, 1}, []int64{counts[m.Success], counts[m.BadRequest], counts[m.Failure]})
	}

	for id := range 5 {
		send(handler, http.MethodGet, "/tree/"+strconv.Itoa(id))
		send(handler, http.MethodConnect, "/tree/"+strconv.Itoa(id))
	}
	assert.Len(t, aroundMux.Commands(), 3, "redirects make no command for each path")
}

func TestRefusalSaysWhenToRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowFailure := func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(500 * time.Millisecond)
			w.WriteHeader(http.StatusInternalServerError)
		}
		for want, option := range map[string]breaker.Option{"503 5": breaker.VolumeThreshold(1), "429 10": breaker.RateLimit(0.1)} {
			handler := breakerhttp.Middleware(breaker.NewRegistry(), option)(http.HandlerFunc(slowFailure))
			send(handler, http.MethodGet, "/")
			refused := send(handler, http.MethodGet, "/")
			assert.Equal(t, want, fmt.Sprint(refused.Code, " ", refused.Header().Get("Retry-After")))
		}

		handler := guarded(breaker.NewRegistry(breaker.MaxConcurrent(1)), slowFailure)
		go send(handler, http.MethodGet, "/")
		synctest.Wait()
		refused := send(handler, http.MethodGet, "/")
		assert.Equal(t, "503 1", fmt.Sprint(refused.Code, " ", refused.Header().Get("Retry-After")))
		time.Sleep(time.Second)
	})
}

func TestTimeoutIsForStartingTheResponse(t *testing.T) {
	write := func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(2 * time.Second)
		_, _ = fmt.Fprint(w, r.Context().Err())
	}
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		status  int
		body    string
		outcome m.Count
	}{
		"gives up": {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, 504, "Gateway Timeout\n", m.Timeout},
		"is late":  {write, 200, context.DeadlineExceeded.Error(), m.Timeout},
		"download": {func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, "a"); write(w, r) }, 200, "a<nil>", m.Success},
		"stream":   {func(w http.ResponseWriter, r *http.Request) { w.(http.Flusher).Flush(); write(w, r) }, 200, "<nil>", m.Success},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				// Even when told to isolate it, the handler has returned by the time the middleware does.
				reg := breaker.NewRegistry()
				response := send(breakerhttp.Middleware(reg, breaker.Isolated(), breaker.Timeout(time.Second))(c.handler), http.MethodGet, "/")
				assert.Equal(t, c.status, response.Code)
				assert.Equal(t, c.body, response.Body.String())
				assert.EqualValues(t, 1, countsOf(reg, "http")[c.outcome])
				assert.Zero(t, reg.Snapshot().Find(m.Pool, "http").Counts[m.Active])
			})
		})
	}
}

func TestHandlersPanicIsAFailure(t *testing.T) {
	reg := breaker.NewRegistry(breaker.Timeout(0))
	assert.Panics(t, func() {
		send(guarded(reg, func(http.ResponseWriter, *http.Request) { panic("oops") }), http.MethodGet, "/")
	})
	assert.EqualValues(t, 1, countsOf(reg, "http")[m.Failure])
	assert.Zero(t, countsOf(reg, "http")[m.Active])
}

func ExampleMiddleware() {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /users/{id}", func(http.ResponseWriter, *http.Request) {})
	reg := breaker.NewRegistry()
	handler := breakerhttp.Middleware(reg, breaker.RateLimit(0.1))(mux)

	for _, path := range []string{"/users/1", "/users/2"} {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(response.Code)
	}
	fmt.Println(reg.Commands()[0].Name())
	// Output:
	// 200
	// 429
	// GET /users/{id}
}
