package stream_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

func TestMain(main *testing.M) { testkit.Main(main) }

const ms = time.Millisecond

// service is a handler on an in-memory network.
type service struct {
	*testing.T
	figures *testkit.Service
	server  *http.Server
	network testkit.Network
}

func withService(t *testing.T, test func(*service), options ...stream.Option) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{T: t, figures: testkit.NewService(testkit.Command("Get", 10*ms, m.Counts{m.Success: 5}))}
		s.server = &http.Server{Handler: stream.Handler(s.figures, options...), WriteTimeout: time.Second, ReadTimeout: time.Second}
		s.network.Start(t, "service:80", s.server)
		test(s)
	})
}

func (s *service) request(method string) *http.Response {
	request, err := http.NewRequestWithContext(s.Context(), method, "http://service/", nil)
	require.NoError(s, err)
	response, err := s.network.Client().Do(request)
	require.NoError(s, err)
	s.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// listen returns the times at which frames arrive, until the stream ends.
func (s *service) listen() chan time.Duration {
	start, frames := time.Now(), make(chan time.Duration, 1000)
	lines := bufio.NewScanner(s.request(http.MethodGet).Body)
	go func() {
		defer close(frames)
		for lines.Scan() {
			if lines.Text() == "ping: " {
				frames <- time.Since(start)
			}
		}
	}()
	synctest.Wait()
	return frames
}

func TestFramesComeEveryInterval(t *testing.T) {
	for interval, options := range map[time.Duration][]stream.Option{500 * ms: nil, 3 * time.Second: {stream.Interval(3 * time.Second)}} {
		withService(t, func(s *service) {
			frames := s.listen()
			// This lasts far beyond the server's read and write timeouts.
			for i := range time.Duration(100) {
				require.Equal(s, i*interval, <-frames)
			}
		}, options...)
	}
	assert.PanicsWithValue(t, "stream: invalid option Interval(0s): must be above 0", func() { stream.Interval(0) })
}

func TestChangeIsPushedAtOnceButAtABoundedRate(t *testing.T) {
	withService(t, func(s *service) {
		frames := s.listen()
		<-frames
		time.Sleep(120 * ms)
		s.figures.Set()
		assert.Equal(s, 120*ms, <-frames)

		for range 1000 {
			time.Sleep(ms)
			s.figures.Set()
		}
		assert.InDelta(s, 21, len(frames), 2)
	})
}

func TestSnapshotIsEncodedOnceForAllAndNeverForNobody(t *testing.T) {
	withService(t, func(s *service) {
		time.Sleep(time.Minute)
		assert.Zero(s, s.figures.Snapshots.Load())

		var clients []chan time.Duration
		for range 20 {
			clients = append(clients, s.listen())
		}
		time.Sleep(2100 * ms)
		s.figures.Set()
		synctest.Wait()
		assert.EqualValues(s, 6, s.figures.Snapshots.Load())
		for _, frames := range clients {
			assert.Len(s, frames, 6)
		}

		require.NoError(s, s.server.Close())
		time.Sleep(time.Minute)
		assert.EqualValues(s, 6, s.figures.Snapshots.Load())
	})
}

func TestStreamDoesNotHoldUpShutdown(t *testing.T) {
	withService(t, func(s *service) {
		s.listen()
		s.request(http.MethodGet) // never read
		time.Sleep(2 * time.Second)
		ctx, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		assert.NoError(s, s.server.Shutdown(ctx))
	})
}

func TestClientThatStopsReadingDelaysNobodyAndIsDropped(t *testing.T) {
	withService(t, func(s *service) {
		stuck := s.request(http.MethodGet)
		frames := s.listen()
		time.Sleep(20*time.Second + ms)
		assert.Len(s, frames, 41)
		_, err := io.ReadAll(stuck.Body)
		assert.ErrorIs(s, err, io.ErrUnexpectedEOF)
	})
}

func TestHeadAnswersWithoutStreaming(t *testing.T) {
	withService(t, func(s *service) {
		response := s.request(http.MethodHead)
		assert.Equal(s, http.StatusOK, response.StatusCode)
		assert.Equal(s, "text/event-stream;charset=UTF-8", response.Header.Get("Content-Type"))
		assert.Equal(s, "no-cache, no-store, max-age=0, must-revalidate", response.Header.Get("Cache-Control"))
		assert.Equal(s, http.StatusMethodNotAllowed, s.request(http.MethodPost).StatusCode)
		assert.Zero(s, s.figures.Snapshots.Load())
	})
}

func TestMountsInEcho(t *testing.T) {
	var log testkit.Output
	router := echo.New()
	router.Logger.SetOutput(&log)
	router.GET("/", echo.WrapHandler(stream.Handler(testkit.NewService(testkit.Command("Get", ms, m.Counts{})), stream.Interval(10*ms))))
	for name, start := range map[string]func(*httptest.Server){"HTTP/1": (*httptest.Server).Start, "HTTP/2": (*httptest.Server).StartTLS} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(router)
			server.EnableHTTP2, server.Config.WriteTimeout = true, 200*ms
			start(server)
			defer server.Close()
			response, err := server.Client().Get(server.URL)
			require.NoError(t, err)
			defer func() { _ = response.Body.Close() }()
			// These take longer than the server's WriteTimeout.
			lines := bufio.NewScanner(response.Body)
			frames := 0
			for frames < 50 {
				require.True(t, lines.Scan(), lines.Err())
				frames += strings.Count(lines.Text(), `"name":"Get"`)
			}
		})
	}
	assert.Empty(t, log.String())
}

func TestMiddlewareThatHidesFlushIsNamed(t *testing.T) {
	recorder := httptest.NewRecorder()
	stream.Handler(testkit.NewService()).ServeHTTP(struct{ http.ResponseWriter }{recorder}, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	assert.Equal(t, http.StatusInternalServerError, recorder.Code)
	assert.True(t, strings.HasPrefix(recorder.Body.String(), "cannot stream: a middleware"))
}
