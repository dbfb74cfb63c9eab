package main

import (
	"context"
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

// With TestMain's check, this shows that nothing the program starts outlives run.
func TestRunEndsItsViewersProvidersAndHistory(t *testing.T) {
	service := httptest.NewServer(stream.Handler(testkit.NewService(testkit.Command("Get", time.Millisecond, metrics.Counts{}))))
	defer service.Close()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var log testkit.Output
	args := []string{"--listen", "127.0.0.1:0", "--data", t.TempDir(), "--targets", testkit.File(t, "targets", service.URL)}
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, args, &log, &log) }()

	var socket *websocket.Conn
	testkit.Eventually(t, func(t *assert.CollectT) {
		var err error
		socket, _, err = websocket.DefaultDialer.Dial("ws://"+regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(log.String())+"/ws", nil)
		require.NoError(t, err)
	})
	defer func() { _ = socket.Close() }()
	var state struct{ Commands []struct{ Name string } }
	for len(state.Commands) == 0 {
		require.NoError(t, socket.ReadJSON(&state))
	}
	assert.Equal(t, "Get", state.Commands[0].Name)
	stop()
	assert.NoError(t, <-ended)
}
