package stream_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/internal/wire/native"
)

func TestNativeFrameIsEncodedOnceForAllAndNeverForNobody(t *testing.T) {
	withService(t, func(s *service) {
		time.Sleep(time.Minute)
		assert.Zero(s, s.figures.Snapshots.Load())

		var clients [20]testkit.Output
		for i := range clients {
			request, err := http.NewRequestWithContext(s.Context(), http.MethodGet, "http://service/", nil)
			require.NoError(s, err)
			request.Header.Set(native.RequestHeader, native.Encoding)
			response, err := s.network.Client().Do(request)
			require.NoError(s, err)
			s.Cleanup(func() { _ = response.Body.Close() })
			go func() { _, _ = io.Copy(&clients[i], response.Body) }()
		}
		synctest.Sleep(2100 * ms)
		assert.EqualValues(s, 5, s.figures.Snapshots.Load())
		for i := range clients {
			assert.Equal(s, 5, strings.Count(clients[i].String(), "event: "+native.EventName))
		}

		require.NoError(s, s.server.Close())
		synctest.Wait()
		atClose := s.figures.Snapshots.Load()
		time.Sleep(time.Minute)
		assert.Equal(s, atClose, s.figures.Snapshots.Load())
	})
}
