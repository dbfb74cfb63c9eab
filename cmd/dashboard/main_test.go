package main

import (
	"net/http/httptest"
	"regexp"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// startDashboard runs the program until the test ends, and returns its address.
func startDashboard(t testing.TB, args ...string) (address string) {
	var log testkit.Output
	ended := make(chan error, 1)
	go func() { ended <- run(t.Context(), append(args, "--listen", "127.0.0.1:0"), &log, &log) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
	testkit.Eventually(t, func(t *assert.CollectT) {
		address = regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(log.String())
		require.NotEmpty(t, address)
	})
	return address
}

// With TestMain's check, this shows that nothing the program starts outlives run.
func TestRunEndsItsViewersProvidersAndHistory(t *testing.T) {
	service := httptest.NewServer(stream.Handler(testkit.NewService(testkit.Command("Get", time.Millisecond, metrics.Counts{}))))
	t.Cleanup(service.Close)
	var socket *websocket.Conn
	// Cleanups run in reverse, so the viewer is still there when the program stops.
	t.Cleanup(func() {
		if socket != nil {
			_ = socket.Close()
		}
	})
	address := startDashboard(t, "--data", t.TempDir(), "--targets", testkit.File(t, "targets", service.URL))
	testkit.Eventually(t, func(t *assert.CollectT) {
		var err error
		socket, _, err = websocket.DefaultDialer.Dial("ws://"+address+"/ws", nil)
		require.NoError(t, err)
	})
	var state struct{ Commands []struct{ Name string } }
	for len(state.Commands) == 0 {
		require.NoError(t, socket.ReadJSON(&state))
	}
	assert.Equal(t, "Get", state.Commands[0].Name)
}
