package breakerhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/breakerhttp"
	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
)

func TestMain(main *testing.M) { testkit.Main(main) }

func countsOf(reg *breaker.Registry, name string) *m.Counts {
	return &reg.Snapshot().Find(m.Command, name).Counts
}

func fetch(t *testing.T, client *http.Client, url string) (status int, body string) {
	t.Helper()
	response, err := client.Get(url)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

func TestTransportCountsByStatusAndLeavesTheBodyReadable(t *testing.T) {
	for _, strategy := range []breaker.Option{breaker.Isolated(), breaker.Inline()} {
		synctest.Test(t, func(t *testing.T) {
			var network testkit.Network
			network.Serve(t, "users:80", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				status, _ := strconv.Atoi(r.URL.Path[1:])
				w.WriteHeader(status)
				w.(http.Flusher).Flush()
				time.Sleep(2 * time.Second) // past the timeout
				_, _ = io.WriteString(w, "slow body")
			}))
			reg := breaker.NewRegistry(strategy)
			client := &http.Client{Transport: breakerhttp.NewTransport(reg, network.Client().Transport)}
			for _, want := range []int{200, 404, 500, 503} {
				status, body := fetch(t, client, "http://users/"+strconv.Itoa(want))
				assert.Equal(t, want, status)
				assert.Equal(t, "slow body", body)
			}
			_, err := client.Get("http://gone:81/")
			require.Error(t, err)

			counts := countsOf(reg, "users")
			assert.Equal(t, []int64{1, 1, 2}, []int64{counts[m.Success], counts[m.BadRequest], counts[m.Failure]})
			assert.EqualValues(t, 1, countsOf(reg, "gone:81")[m.Failure])
		})
	}
}

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

type trackedBody struct {
	io.Reader
	closed atomic.Bool
}

func (b *trackedBody) Close() error {
	b.closed.Store(true)
	return nil
}

func TestResponseAfterTheTimeoutIsClosed(t *testing.T) {
	for _, strategy := range []breaker.Option{breaker.Isolated(), breaker.Inline()} {
		synctest.Test(t, func(t *testing.T) {
			late := &trackedBody{}
			interrupted := atomic.Bool{}
			client := &http.Client{Transport: breakerhttp.NewTransport(breaker.NewRegistry(strategy), roundTrip(func(r *http.Request) (*http.Response, error) {
				time.Sleep(2 * time.Second)
				interrupted.Store(r.Context().Err() != nil)
				return &http.Response{StatusCode: http.StatusBadGateway, Body: late}, nil
			}))}
			_, err := client.Get("http://users/")
			require.ErrorIs(t, err, breaker.ErrTimeout)
			time.Sleep(2 * time.Second)
			assert.True(t, late.closed.Load())
			assert.True(t, interrupted.Load())
		})
	}
}

func TestRefusedRequestsBodyIsClosed(t *testing.T) {
	body := &trackedBody{Reader: strings.NewReader("order")}
	transport := breakerhttp.NewTransport(breaker.NewRegistry(breaker.ForceOpen(true)), nil)
	_, err := transport.RoundTrip(httptest.NewRequest(http.MethodPost, "http://127.0.0.1/", body))
	require.ErrorIs(t, err, breaker.ErrOpen)
	assert.True(t, body.closed.Load())
}

func TestTransportFallback(t *testing.T) {
	var failed *trackedBody
	reg := breaker.NewRegistry(breaker.Timeout(0))
	transport := breakerhttp.NewTransport(reg, roundTrip(func(*http.Request) (*http.Response, error) {
		failed = &trackedBody{Reader: strings.NewReader("broken")}
		return &http.Response{StatusCode: http.StatusInternalServerError, Body: failed}, nil
	}))
	transport.Name = func(r *http.Request) string { return r.URL.Path }
	transport.Fallback = func(r *http.Request, cause error) (*http.Response, error) {
		status, ok := errors.AsType[*breakerhttp.StatusError](cause)
		if ok && r.URL.Path == "/cached" {
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(status.Error()))}, nil
		}
		return nil, cause
	}
	_, body := fetch(t, &http.Client{Transport: transport}, "http://users/cached")
	assert.Equal(t, "status 500 Internal Server Error", body)
	assert.True(t, failed.closed.Load())
	assert.EqualValues(t, 1, countsOf(reg, "/cached")[m.FallbackSuccess])
	_, body = fetch(t, &http.Client{Transport: transport}, "http://users/other")
	assert.Equal(t, "broken", body)
}

func TestUpgradedConnectionPassesThroughBothAdapters(t *testing.T) {
	reg := breaker.NewRegistry(breaker.Timeout(time.Minute))
	server := httptest.NewServer(breakerhttp.Middleware(reg)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		connection, buffered, err := w.(http.Hijacker).Hijack()
		if assert.NoError(t, err) {
			_, _ = io.WriteString(connection, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
			_, _ = io.CopyN(connection, buffered, 2)
			_ = connection.Close()
		}
	})))
	defer server.Close()
	response, err := (&http.Client{Transport: breakerhttp.NewTransport(reg, server.Client().Transport)}).Get(server.URL)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	assert.EqualValues(t, 1, countsOf(reg, "http")[m.Success], "the call does not last as long as the connection")
	_, err = io.WriteString(response.Body.(io.Writer), "hi")
	require.NoError(t, err)
	require.NoError(t, response.Body.(interface{ CloseWrite() error }).CloseWrite())
	echoed, _ := io.ReadAll(response.Body)
	assert.Equal(t, "hi", string(echoed))
}

func ExampleNewTransport() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer server.Close()

	reg := breaker.NewRegistry()
	client := &http.Client{Transport: breakerhttp.NewTransport(reg, server.Client().Transport, breaker.VolumeThreshold(2))}
	for range 3 {
		request, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, server.URL, nil)
		if response, err := client.Do(request); err != nil {
			fmt.Println("refused:", errors.Is(err, breaker.ErrOpen))
		} else {
			fmt.Println(response.Status)
			_ = response.Body.Close()
		}
	}
	// Output:
	// 502 Bad Gateway
	// 502 Bad Gateway
	// refused: true
}
