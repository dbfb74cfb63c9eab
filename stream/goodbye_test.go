package stream_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/internal/wire/native"
	"github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

// starvedRegistry is slow to report, as in a service that is short of CPU.
type starvedRegistry struct {
	*breaker.Registry
	delay atomic.Int64
}

func (r *starvedRegistry) Report(since metrics.Position, extent metrics.Extent) *metrics.Report {
	time.Sleep(time.Duration(r.delay.Load()))
	return r.Registry.Report(since, extent)
}

func TestServiceThatIsShortOfCPUStillSaysGoodbye(t *testing.T) {
	reg := &starvedRegistry{Registry: breaker.NewRegistry()}
	server := httptest.NewServer(stream.Handler(reg))
	defer server.Close()
	request, err := http.NewRequest(http.MethodGet, server.URL, nil)
	require.NoError(t, err)
	request.Header.Set(native.RequestHeader, native.Encoding)
	response, err := server.Client().Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()

	reg.delay.Store(int64(300 * time.Millisecond))
	require.NoError(t, server.Config.Shutdown(t.Context()))
	_, err = io.Copy(io.Discard, response.Body)
	assert.NoError(t, err, "the stream was cut off")
}
