package breakerhttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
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

func protected(reg *breaker.Registry, handler http.HandlerFunc) http.Handler {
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

		handler := protected(breaker.NewRegistry(breaker.MaxConcurrent(1)), slowFailure)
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
		outcome m.Outcome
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
				assert.Zero(t, reg.Snapshot().Find(m.Pool, "http").Levels.Active)
			})
		})
	}
}

func TestHandlersPanicIsAFailure(t *testing.T) {
	reg := breaker.NewRegistry(breaker.Timeout(0))
	assert.Panics(t, func() {
		send(protected(reg, func(http.ResponseWriter, *http.Request) { panic("oops") }), http.MethodGet, "/")
	})
	assert.EqualValues(t, 1, countsOf(reg, "http")[m.Failure])
	assert.Zero(t, reg.Snapshot().Find(m.Command, "http").Levels.Active)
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

func TestRouteHasACircuitAndATimeoutOnlyIfItAsks(t *testing.T) {
	section := func(defaults, own []breaker.Option) breaker.Section {
		return breaker.Section{Default: defaults, Named: map[string][]breaker.Option{"http": own}}
	}
	strict := []breaker.Option{breaker.Timeout(ms), breaker.TimeoutEnabled(true), breaker.CircuitEnabled(true), breaker.ForceOpen(true)}
	for name, c := range map[string]struct {
		registry, code   []breaker.Option
		file             breaker.Section
		circuit, timeout bool
	}{
		"no options":             {},
		"the registry's":         {registry: strict},
		"a file's default":       {file: section(strict, nil)},
		"unrelated":              {code: []breaker.Option{breaker.MaxConcurrent(5), breaker.ForceOpen(false)}},
		"a timeout in code":      {code: []breaker.Option{breaker.Timeout(time.Second)}, timeout: true},
		"a threshold in code":    {registry: strict, code: []breaker.Option{breaker.ErrorThreshold(60)}, circuit: true},
		"its own entry":          {file: section(strict, []breaker.Option{breaker.CircuitEnabled(true), breaker.TimeoutEnabled(true)}), circuit: true, timeout: true},
		"its own entry says not": {code: []breaker.Option{breaker.ErrorThreshold(60)}, file: section(nil, []breaker.Option{breaker.CircuitEnabled(false)})},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reg := breaker.NewRegistry(c.registry...)
				require.NoError(t, reg.SetProperties(breaker.Properties{Commands: c.file}))
				ran := 0
				handler := breakerhttp.Middleware(reg, c.code...)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					_, hasDeadline := r.Context().Deadline()
					assert.Equal(t, c.timeout, hasDeadline)
					ran++
					time.Sleep(2 * time.Second)
					w.WriteHeader(http.StatusInternalServerError)
				}))
				for range 30 {
					send(handler, http.MethodGet, "/")
				}
				assert.GreaterOrEqual(t, ran, 20)
				assert.Equal(t, c.circuit, ran < 30)
				assert.Equal(t, c.timeout, reg.Command("http").Totals()[m.Timeout] > 0)
			})
		})
	}
}

func TestRouteCanBeForcedOpenByName(t *testing.T) {
	reg := breaker.NewRegistry()
	handler := protected(reg, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) })
	send(handler, http.MethodGet, "/")
	assert.EqualValues(t, 1, countsOf(reg, "http")[m.BadRequest], "a route's own 429 is no failure")
	require.NoError(t, reg.Command("http").Configure(breaker.ForceOpen(true)))
	assert.Equal(t, http.StatusServiceUnavailable, send(handler, http.MethodGet, "/").Code)
}

func TestClientsUploadsCannotOpenARoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := breaker.NewRegistry()
		handler := breakerhttp.Middleware(reg, breaker.Timeout(time.Second), breaker.VolumeThreshold(1))(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, err := io.ReadAll(r.Body); err != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}))
		for _, body := range []io.Reader{&slowReader{15, 100 * ms}, iotest.ErrReader(io.ErrUnexpectedEOF)} {
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", body))
		}
		assert.Equal(t, breaker.Closed, reg.Command("http").State())
	})
}

func TestHungDependencyShowsOnItsOwnCircuitAndOnTheRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := breaker.NewRegistry()
		handler := protected(reg, func(w http.ResponseWriter, r *http.Request) {
			if breaker.Run(r.Context(), reg.Command("Users"), func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }) != nil {
				w.WriteHeader(http.StatusBadGateway)
			}
		})
		for range 20 {
			ctx, leave := context.WithCancel(t.Context())
			time.AfterFunc(800*ms, leave)
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
		}
		assert.Equal(t, []breaker.State{breaker.Open, breaker.Closed}, []breaker.State{reg.Command("Users").State(), reg.Command("http").State()})
		assert.EqualValues(t, 20, reg.Command("http").Totals()[m.Timeout])
	})
}

func TestStuckHandlerIsCountedAndKeepsItsPlace(t *testing.T) {
	for _, c := range []struct {
		option      breaker.Option
		clientWaits time.Duration
		status      int
	}{{breaker.Option{}, 800 * ms, http.StatusOK}, {breaker.Timeout(time.Second), time.Hour, http.StatusGatewayTimeout}} {
		synctest.Test(t, func(t *testing.T) {
			reg := breaker.NewRegistry(breaker.MaxConcurrent(1))
			response := httptest.NewRecorder()
			handler := breakerhttp.Middleware(reg, c.option)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) }))
			ctx, leave := context.WithCancel(t.Context())
			time.AfterFunc(c.clientWaits, leave)
			go handler.ServeHTTP(response, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
			time.Sleep(2 * time.Second)
			assert.EqualValues(t, 1, countsOf(reg, "http")[m.Timeout])
			assert.Equal(t, http.StatusServiceUnavailable, send(handler, http.MethodGet, "/").Code)
			synctest.Sleep(time.Minute)
			totals := reg.Command("http").Totals()
			assert.Equal(t, []int64{2, 0}, []int64{totals.Calls(), reg.Snapshot().Find(m.Command, "http").Levels.Active})
			assert.Equal(t, c.status, response.Code)
		})
	}
}

func TestStreamingHandlerHoldsNoPlaceAndCanStillFail(t *testing.T) {
	reg := breaker.NewRegistry()
	assert.Panics(t, func() {
		send(protected(reg, func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			assert.Zero(t, reg.Snapshot().Find(m.Command, "http").Levels.Active)
			panic(http.ErrAbortHandler)
		}), http.MethodGet, "/")
	})
	assert.Equal(t, []int64{1, 1}, []int64{countsOf(reg, "http")[m.Failure], countsOf(reg, "http").Calls()})
}

func TestOuterMiddlewareSeesWhatTheMuxWrote(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /users/{id}/{rest...}", func(_ http.ResponseWriter, r *http.Request) { _ = r.ParseForm() })
	handler := breakerhttp.Middleware(breaker.NewRegistry(), breaker.RateLimit(0.001))(mux)
	for _, want := range []string{"7 a/b 1", "  "} {
		r := httptest.NewRequest(http.MethodGet, "/users/7/a/b?q=1", nil)
		handler.ServeHTTP(httptest.NewRecorder(), r)
		assert.Equal(t, "GET /users/{id}/{rest...}", r.Pattern)
		assert.Equal(t, want, r.PathValue("id")+" "+r.PathValue("rest")+" "+r.Form.Get("q"))
	}
}

func TestMultipartFilesAreRemoved(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	files := func() int {
		entries, _ := os.ReadDir(folder)
		return len(entries)
	}
	server := httptest.NewServer(protected(breaker.NewRegistry(), func(_ http.ResponseWriter, r *http.Request) {
		assert.NoError(t, r.ParseMultipartForm(1))
		assert.Equal(t, 1, files())
	}))
	response, err := server.Client().Post(server.URL, "multipart/form-data; boundary=b",
		strings.NewReader("--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"f\"\r\n\r\ncontent\r\n--b--\r\n"))
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	server.Close()
	assert.Zero(t, files())
}
