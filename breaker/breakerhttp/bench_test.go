package breakerhttp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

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
