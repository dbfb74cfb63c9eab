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

// served is net/http's own client and server around a transport, in a synctest bubble.
type served struct {
	*testing.T
	transport *breakerhttp.Transport
	client    *http.Client
	reg       *breaker.Registry
}

func withServer(t *testing.T, handler http.HandlerFunc, test func(*served), options ...breaker.Option) {
	t.Helper()
	for _, strategy := range []breaker.Option{breaker.Isolated(), breaker.Inline()} {
		synctest.Test(t, func(t *testing.T) {
			var network testkit.Network
			network.Serve(t, "users:80", handler)
			s := &served{T: t, reg: breaker.NewRegistry(strategy)}
			s.transport = breakerhttp.NewTransport(s.reg, network.Client().Transport, options...)
			s.client = &http.Client{Transport: s.transport}
			test(s)
			time.Sleep(2 * time.Hour)
		})
	}
}

func (s *served) get() *http.Response {
	s.Helper()
	response, err := s.client.Get("http://users/")
	require.NoError(s, err)
	return response
}

func (s *served) download() error {
	body := s.get().Body
	defer func() { _ = body.Close() }()
	_, err := io.Copy(io.Discard, body)
	return err
}

// assertOutcomes checks every outcome so far.
func (s *served) assertOutcomes(want ...m.Outcome) {
	s.Helper()
	var got []m.Outcome
	totals := s.reg.Command("users").Totals()
	for outcome := range m.Cancelled + 1 {
		for range totals[outcome] {
			got = append(got, outcome)
		}
	}
	assert.ElementsMatch(s, want, got)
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
	}, func(s *served) {
		require.ErrorIs(s, s.download(), io.ErrUnexpectedEOF)
		s.assertOutcomes(m.Failure)
	})
}

func TestBodyThatStallsIsEndedAndIsAFailure(t *testing.T) {
	withServer(t, trickle("application/json", 1, time.Hour), func(s *served) {
		start := time.Now()
		err := s.download()
		assert.Equal(s, 5*time.Second, time.Since(start))
		require.ErrorIs(s, err, breaker.ErrTimeout)
		assert.True(s, os.IsTimeout(err))
		s.assertOutcomes(m.Failure)

		s.client.Timeout = 800 * ms
		require.ErrorIs(s, s.download(), context.DeadlineExceeded)
		s.assertOutcomes(m.Failure, m.Timeout)

		s.client.Timeout = 0
		body := s.get().Body
		time.AfterFunc(800*ms, func() { _ = body.Close() })
		_, err = io.ReadAll(body)
		require.Error(s, err)
		s.assertOutcomes(m.Failure, m.Timeout, m.Failure)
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
			withServer(t, c.handler, func(s *served) {
				require.NoError(s, s.download())
				s.assertOutcomes(m.Success)
				latency, _ := s.reg.Snapshot().Find(m.Command, "users").Histogram.Percentiles()
				assert.Zero(s, latency[m.P100], "latency runs to the headers")
			}, c.option)
		})
	}
}

func TestBodyThatNobodyReadsIsASuccessAndHoldsNoPlace(t *testing.T) {
	withServer(t, trickle("application/json", 3, ms), func(s *served) {
		_ = s.get().Body.Close()
		s.assertOutcomes(m.Success)
		forgotten, later := s.get().Body, s.get().Body
		time.Sleep(time.Minute)
		s.assertOutcomes(m.Success, m.Success, m.Success)
		text, err := io.ReadAll(later)
		require.NoError(s, err)
		assert.Equal(s, "xxx", string(text))
		_ = forgotten.Close()
		s.assertOutcomes(m.Success, m.Success, m.Success)
	}, breaker.MaxConcurrent(1))
}

func TestProbeIsJudgedByItsBody(t *testing.T) {
	for gap, want := range map[time.Duration]breaker.State{100 * ms: breaker.Closed, time.Minute: breaker.Open} {
		withServer(t, trickle("application/zip", 100, gap), func(s *served) {
			command := s.reg.Command("users")
			for range 20 {
				command.Record(0, io.EOF)
			}
			time.Sleep(5 * time.Second)
			go func() { _ = s.download() }()
			time.Sleep(6 * time.Second)
			assert.Equal(s, want, command.State())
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

func (s *served) post(body io.Reader) error {
	response, err := s.client.Post("http://users/", "text/plain", body)
	if err == nil {
		_ = response.Body.Close()
	}
	return err
}

func readAfter(gap time.Duration) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		for err := error(nil); err == nil; {
			time.Sleep(gap)
			_, err = io.CopyN(io.Discard, r.Body, 32<<10)
		}
	}
}

func TestUploadIsServedWhileItMakesProgress(t *testing.T) {
	withServer(t, readAfter(0), func(s *served) {
		require.NoError(s, s.post(&slowReader{15, 100 * ms}))
		s.assertOutcomes(m.Success)
	})
	withServer(t, readAfter(100*ms), func(s *served) {
		require.NoError(s, s.post(strings.NewReader(strings.Repeat("x", 2<<20))))
		s.assertOutcomes(m.Success)
	})
}

func TestOnlyTheServersPartInABadUploadCountsAgainstIt(t *testing.T) {
	withServer(t, readAfter(0), func(s *served) {
		require.ErrorIs(s, s.post(iotest.ErrReader(os.ErrPermission)), os.ErrPermission)
		require.ErrorIs(s, s.post(&slowReader{1, time.Minute}), breaker.ErrTimeout)
		s.assertOutcomes(m.Cancelled, m.Timeout)
		assert.Equal(s, breaker.Closed, s.reg.Command("users").State())
	}, breaker.VolumeThreshold(1))
	withServer(t, readAfter(time.Minute), func(s *served) {
		require.ErrorIs(s, s.post(&slowReader{1000, 0}), breaker.ErrTimeout)
		assert.Equal(s, breaker.Open, s.reg.Command("users").State())
	}, breaker.VolumeThreshold(1))
}

func TestHungServerReleasesTheCallerAndThePlace(t *testing.T) {
	withServer(t, readAfter(time.Minute), func(s *served) {
		for _, body := range []io.Reader{nil, strings.NewReader("order")} {
			start := time.Now()
			require.ErrorIs(s, s.post(body), breaker.ErrTimeout)
			assert.Equal(s, time.Second, time.Since(start))
		}
	}, breaker.MaxConcurrent(1))
}

func TestRequestThatCannotBeSentSaysNothing(t *testing.T) {
	withServer(t, readAfter(0), func(s *served) {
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
			_, err := s.transport.RoundTrip(request)
			require.Error(s, err)
			require.Equal(s, breaker.Closed, s.reg.Command("users").State(), err)
		}
	}, breaker.VolumeThreshold(1))
}

func TestCancellingABodyThatFlowsIsASuccess(t *testing.T) {
	withServer(t, trickle("text/plain", 100, 700*ms), func(s *served) {
		for range 5 {
			s.reg.Command("users").Record(ms, nil)
		}
		ctx, cancel := context.WithCancel(s.Context())
		time.AfterFunc(2*time.Second, cancel)
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://users/", nil)
		response, err := s.client.Do(request)
		require.NoError(s, err)
		_, err = io.ReadAll(response.Body)
		require.ErrorIs(s, err, context.Canceled)
		s.assertOutcomes(slices.Repeat([]m.Outcome{m.Success}, 6)...)
	})
}

func TestStreamThatBreaksIsAFailureAndOpensTheCircuitIfItWasYoung(t *testing.T) {
	for life, want := range map[time.Duration]breaker.State{5 * ms: breaker.Open, time.Minute: breaker.Closed} {
		withServer(t, func(w http.ResponseWriter, r *http.Request) {
			trickle("application/x-ndjson", 1, life)(w, r)
			panic(http.ErrAbortHandler)
		}, func(s *served) {
			for range 20 {
				require.Error(s, s.download())
				time.Sleep(time.Minute)
			}
			assert.EqualValues(s, 20, s.reg.Command("users").Totals()[m.Failure])
			assert.Equal(s, want, s.reg.Command("users").State())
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
		}, func(s *served) {
			for range 20 {
				assert.Equal(s, http.StatusTooManyRequests, s.get().StatusCode)
			}
			assert.Equal(s, want, s.reg.Command("users").RetryAfter(), header)
		})
	}
}

func TestResponsesCanBeClassified(t *testing.T) {
	statuses := make(chan int, 1)
	withServer(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(<-statuses) }, func(s *served) {
		s.transport.Classify = func(r *http.Response) breaker.Class {
			return map[int]breaker.Class{202: breaker.AsFailure, 410: breaker.AsSuccess, 418: breaker.AsIgnored}[r.StatusCode]
		}
		for _, status := range []int{202, 410, 418, 200, 403, 500, 503} {
			statuses <- status
			assert.Equal(s, status, s.get().StatusCode)
		}
		s.assertOutcomes(m.Failure, m.Success, m.Cancelled, m.Success, m.Failure, m.BadRequest, m.Failure)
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
