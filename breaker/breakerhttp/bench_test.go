package breakerhttp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/breakerhttp"
)

func BenchmarkTransport(b *testing.B) {
	transport := breakerhttp.NewTransport(breaker.NewRegistry(), roundTrip(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, ContentLength: 2, Body: io.NopCloser(strings.NewReader("ok"))}, nil
	}))
	request := httptest.NewRequest(http.MethodGet, "http://users/", nil)
	b.ReportAllocs()
	for b.Loop() {
		response, _ := transport.RoundTrip(request)
		_ = response.Body.Close()
	}
}

// discardResponse keeps the cost of recording a response out of the benchmark.
type discardResponse struct{ header http.Header }

func (w discardResponse) Header() http.Header       { return w.header }
func (discardResponse) Write(p []byte) (int, error) { return len(p), nil }
func (discardResponse) WriteHeader(int)             {}

func BenchmarkMiddleware(b *testing.B) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /users/{id}", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) })
	for _, c := range []struct {
		name    string
		options []breaker.Option
	}{
		{"default", nil},
		{"with a timeout", []breaker.Option{breaker.Timeout(time.Second)}},
		{"open", []breaker.Option{breaker.ForceOpen(true)}},
	} {
		b.Run(c.name, func(b *testing.B) {
			handler := breakerhttp.Middleware(breaker.NewRegistry(), c.options...)(mux)
			// A server's requests can be cancelled, which costs the middleware more.
			request := httptest.NewRequestWithContext(b.Context(), http.MethodGet, "/users/7", nil)
			response := discardResponse{http.Header{}}
			b.ReportAllocs()
			for b.Loop() {
				handler.ServeHTTP(response, request)
			}
		})
	}
}
