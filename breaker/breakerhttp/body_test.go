package breakerhttp_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/breakerhttp"
	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
)

const ms = time.Millisecond

// clientFixture is net/http's own client and server around a transport, in a synctest bubble.
type clientFixture struct {
	*testing.T
	transport *breakerhttp.Transport
	client    *http.Client
	reg       *breaker.Registry
}

func withServer(t *testing.T, handler http.HandlerFunc, test func(*clientFixture), options ...breaker.Option) {
	t.Helper()
	for _, strategy := range []breaker.Option{breaker.Isolated(), breaker.Inline()} {
		synctest.Test(t, func(t *testing.T) {
			var network testkit.Network
			network.Serve(t, "users:80", handler)
			f := &clientFixture{T: t, reg: breaker.NewRegistry(strategy)}
			f.transport = breakerhttp.NewTransport(f.reg, network.Client().Transport, options...)
			f.client = &http.Client{Transport: f.transport}
			test(f)
			time.Sleep(2 * time.Hour)
		})
	}
}

func (f *clientFixture) get() *http.Response {
	f.Helper()
	response, err := f.client.Get("http://users/")
	require.NoError(f, err)
	return response
}

func (f *clientFixture) download() error {
	body := f.get().Body
	defer func() { _ = body.Close() }()
	_, err := io.Copy(io.Discard, body)
	return err
}

// assertOutcomes checks every outcome so far.
func (f *clientFixture) assertOutcomes(want ...m.Outcome) {
	f.Helper()
	var got []m.Outcome
	totals := f.reg.Command("users").Totals()
	for outcome := range m.Cancelled + 1 {
		for range totals[outcome] {
			got = append(got, outcome)
		}
	}
	assert.ElementsMatch(f, want, got)
}

// trickle sends the headers at once, and then some bytes with a gap before each.
func trickle(contentType string, bytes int, gap time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		for range bytes {
			w.(http.Flusher).Flush()
			time.Sleep(gap)
			_, _ = io.WriteString(w, "x")
		}
	}
}

func TestBodyThatIsCutOffIsAFailure(t *testing.T) {
	withServer(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, "half")
	}, func(f *clientFixture) {
		require.ErrorIs(f, f.download(), io.ErrUnexpectedEOF)
		f.assertOutcomes(m.Failure)
	})
}

func TestBodyThatStallsIsEndedAndIsAFailure(t *testing.T) {
	withServer(t, trickle("application/json", 1, time.Hour), func(f *clientFixture) {
		start := time.Now()
		err := f.download()
		assert.Equal(f, 5*time.Second, time.Since(start))
		require.ErrorIs(f, err, breaker.ErrTimeout)
		assert.True(f, os.IsTimeout(err))
		f.assertOutcomes(m.Failure)

		f.client.Timeout = 800 * ms
		require.ErrorIs(f, f.download(), context.DeadlineExceeded)
		f.assertOutcomes(m.Failure, m.Timeout)

		f.client.Timeout = 0
		body := f.get().Body
		time.AfterFunc(800*ms, func() { _ = body.Close() })
		_, err = io.ReadAll(body)
		require.Error(f, err)
		f.assertOutcomes(m.Failure, m.Timeout, m.Failure)
	})
}

func TestSlowBodiesThatAreServed(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		option  breaker.Option
	}{
		"a download that keeps moving": {trickle("application/zip", 100, 4*time.Second), breaker.Option{}},
		"an event stream":              {trickle("text/event-stream; charset=utf-8", 2, 20*time.Minute), breaker.Option{}},
		"a long poll, when told":       {trickle("application/json", 1, time.Hour), breaker.BodyTimeout(0)},
		"no timeout at all":            {trickle("application/json", 1, time.Hour), breaker.Timeout(0)},
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, c.handler, func(f *clientFixture) {
				require.NoError(f, f.download())
				f.assertOutcomes(m.Success)
				latency, _ := f.reg.Snapshot().Find(m.Command, "users").Histogram.Percentiles()
				assert.Zero(f, latency[m.P100], "latency runs to the headers")
			}, c.option)
		})
	}
}

func TestBodyThatNobodyReadsIsASuccessAndHoldsNoPlace(t *testing.T) {
	withServer(t, trickle("application/json", 3, ms), func(f *clientFixture) {
		_ = f.get().Body.Close()
		f.assertOutcomes(m.Success)
		forgotten, later := f.get().Body, f.get().Body
		time.Sleep(time.Minute)
		f.assertOutcomes(m.Success, m.Success, m.Success)
		text, err := io.ReadAll(later)
		require.NoError(f, err)
		assert.Equal(f, "xxx", string(text))
		_ = forgotten.Close()
		f.assertOutcomes(m.Success, m.Success, m.Success)
	}, breaker.MaxConcurrent(1))
}

func TestProbeIsJudgedByItsBody(t *testing.T) {
	for gap, want := range map[time.Duration]breaker.State{100 * ms: breaker.Closed, time.Minute: breaker.Open} {
		withServer(t, trickle("application/zip", 100, gap), func(f *clientFixture) {
			command := f.reg.Command("users")
			for range 20 {
				command.Record(0, io.EOF)
			}
			time.Sleep(5 * time.Second)
			go func() { _ = f.download() }()
			time.Sleep(6 * time.Second)
			assert.Equal(f, want, command.State())
		})
	}
}

// slowReader gives a kilobyte after each gap.
type slowReader struct {
	pieces int
	gap    time.Duration
}

func (r *slowReader) Read(p []byte) (int, error) {
	r.pieces--
	if r.pieces < 0 {
		return 0, io.EOF
	}
	time.Sleep(r.gap)
	return min(len(p), 1000), nil
}

func (f *clientFixture) post(body io.Reader) error {
	response, err := f.client.Post("http://users/", "text/plain", body)
	if err == nil {
		_ = response.Body.Close()
	}
	return err
}

func readAfter(gap time.Duration) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		var err error
		for err == nil {
			time.Sleep(gap)
			_, err = io.CopyN(io.Discard, r.Body, 32<<10)
		}
	}
}

func TestUploadIsServedWhileItMakesProgress(t *testing.T) {
	withServer(t, readAfter(0), func(f *clientFixture) {
		require.NoError(f, f.post(&slowReader{15, 100 * ms}))
		f.assertOutcomes(m.Success)
	})
	withServer(t, readAfter(100*ms), func(f *clientFixture) {
		require.NoError(f, f.post(strings.NewReader(strings.Repeat("x", 2<<20))))
		f.assertOutcomes(m.Success)
	})
}

func TestOnlyTheServersPartInABadUploadCountsAgainstIt(t *testing.T) {
	withServer(t, readAfter(0), func(f *clientFixture) {
		require.ErrorIs(f, f.post(iotest.ErrReader(os.ErrPermission)), os.ErrPermission)
		require.ErrorIs(f, f.post(&slowReader{1, time.Minute}), breaker.ErrTimeout)
		f.assertOutcomes(m.Cancelled, m.Timeout)
		assert.Equal(f, breaker.Closed, f.reg.Command("users").State())
	}, breaker.VolumeThreshold(1))
	withServer(t, readAfter(time.Minute), func(f *clientFixture) {
		require.ErrorIs(f, f.post(&slowReader{1000, 0}), breaker.ErrTimeout)
		assert.Equal(f, breaker.Open, f.reg.Command("users").State())
	}, breaker.VolumeThreshold(1))
}

func TestHungServerReleasesTheCallerAndThePlace(t *testing.T) {
	withServer(t, readAfter(time.Minute), func(f *clientFixture) {
		for _, body := range []io.Reader{nil, strings.NewReader("order")} {
			start := time.Now()
			require.ErrorIs(f, f.post(body), breaker.ErrTimeout)
			assert.Equal(f, time.Second, time.Since(start))
		}
	}, breaker.MaxConcurrent(1))
}

func TestRequestThatCannotBeSentLeavesTheCircuitClosed(t *testing.T) {
	withServer(t, readAfter(0), func(f *clientFixture) {
		for _, spoil := range []func(*http.Request){
			func(r *http.Request) { r.Header.Set("Authorization", "Bearer abc\n") },
			func(r *http.Request) { r.Trailer = http.Header{"A b": nil} },
			func(r *http.Request) { r.Method = "GET IT" },
			func(r *http.Request) { r.URL.Scheme = "gopher" },
			func(r *http.Request) { r.URL.RawQuery = "a=\n" },
			func(r *http.Request) { r.ContentLength = 100 },
		} {
			request, _ := http.NewRequest(http.MethodPost, "http://users/", strings.NewReader("order"))
			spoil(request)
			_, err := f.transport.RoundTrip(request)
			require.Error(f, err)
			require.Equal(f, breaker.Closed, f.reg.Command("users").State(), err)
		}
	}, breaker.VolumeThreshold(1))
}

func TestCancellingABodyThatFlowsIsASuccess(t *testing.T) {
	withServer(t, trickle("text/plain", 100, 700*ms), func(f *clientFixture) {
		for range 5 {
			f.reg.Command("users").Record(ms, nil)
		}
		ctx, cancel := context.WithCancel(f.Context())
		time.AfterFunc(2*time.Second, cancel)
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://users/", nil)
		response, err := f.client.Do(request)
		require.NoError(f, err)
		_, err = io.ReadAll(response.Body)
		require.ErrorIs(f, err, context.Canceled)
		f.assertOutcomes(slices.Repeat([]m.Outcome{m.Success}, 6)...)
	})
}

func TestStreamThatBreaksIsAFailureAndOpensTheCircuitIfItWasYoung(t *testing.T) {
	for life, want := range map[time.Duration]breaker.State{5 * ms: breaker.Open, time.Minute: breaker.Closed} {
		withServer(t, func(w http.ResponseWriter, r *http.Request) {
			trickle("application/x-ndjson", 1, life)(w, r)
			panic(http.ErrAbortHandler)
		}, func(f *clientFixture) {
			for range 20 {
				require.Error(f, f.download())
				time.Sleep(time.Minute)
			}
			assert.EqualValues(f, 20, f.reg.Command("users").Totals()[m.Failure])
			assert.Equal(f, want, f.reg.Command("users").State())
		})
	}
}

func TestRetryAfterPutsOffTheProbe(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"30": 30 * time.Second, "Mon, 01 Jan 1990 00:00:20 GMT": 20 * time.Second, "99999999999999999999": time.Minute,
		"": 5 * time.Second, "-1": 5 * time.Second, "soon": 5 * time.Second,
	} {
		withServer(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", "Mon, 01 Jan 1990 00:00:00 GMT")
			w.Header().Set("Retry-After", header)
			w.WriteHeader(http.StatusTooManyRequests)
		}, func(f *clientFixture) {
			for range 20 {
				assert.Equal(f, http.StatusTooManyRequests, f.get().StatusCode)
			}
			assert.Equal(f, want, f.reg.Command("users").RetryAfter(), header)
		})
	}
}

func TestResponsesCanBeClassified(t *testing.T) {
	statuses := make(chan int, 1)
	withServer(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(<-statuses) }, func(f *clientFixture) {
		f.transport.Classify = func(r *http.Response) breaker.Class {
			return map[int]breaker.Class{202: breaker.AsFailure, 410: breaker.AsSuccess, 418: breaker.AsIgnored}[r.StatusCode]
		}
		for _, status := range []int{202, 410, 418, 200, 403, 500, 503} {
			statuses <- status
			assert.Equal(f, status, f.get().StatusCode)
		}
		f.assertOutcomes(m.Failure, m.Success, m.Cancelled, m.Success, m.Failure, m.BadRequest, m.Failure)
	}, breakerhttp.FailureStatuses("403, 502-504"))
	assert.ErrorContains(t, breakerhttp.FailureStatuses("5xx, teapot").Err(), `"teapot" is not an HTTP status`)
}

func TestFallbackSharesNothingWithARunningRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := breakerhttp.NewTransport(breaker.NewRegistry(), roundTrip(func(r *http.Request) (*http.Response, error) {
			_, _ = r.Body.Read(make([]byte, 2))
			time.Sleep(2 * time.Second)
			rest, _ := io.ReadAll(r.Body)
			assert.Equal(t, "users primary der", r.URL.Host+" "+r.Header.Get("Via")+" "+string(rest))
			return nil, io.EOF
		}))
		transport.Fallback = func(r *http.Request, _ error) (*http.Response, error) {
			r.URL.Host = "replica"
			r.Header.Set("Via", "replica")
			text, err := io.ReadAll(r.Body)
			return &http.Response{Status: string(text), Body: http.NoBody}, err
		}
		send := func(body io.Reader) (*http.Response, error) {
			request, _ := http.NewRequest(http.MethodPost, "http://users/", body)
			request.Header.Set("Via", "primary")
			return transport.RoundTrip(request)
		}
		response, err := send(strings.NewReader("order"))
		require.NoError(t, err)
		assert.Equal(t, "order", response.Status)
		_, err = send(iotest.OneByteReader(strings.NewReader("oder")))
		require.ErrorIs(t, err, breakerhttp.ErrBodySent)
		time.Sleep(time.Minute)
	})
}
