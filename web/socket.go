package web

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	"github.com/labstack/echo/v4"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/internal/api"
	"github.com/fusebox/fusebox/internal/fanout"
)

const (
	writeLimit = 10 * time.Second
	closeLimit = 200 * time.Millisecond
	// slowestInterval is within what the page takes for a live connection.
	slowestInterval = time.Second
)

// state is each message on the WebSocket: all that the overview shows, so a viewer who misses
// one has lost nothing.
type state struct {
	api.Fleet
	Cluster    string          `json:"cluster"`
	Time       time.Time       `json:"time"`
	Commands   []api.Command   `json:"commands"`
	Pools      []api.Pool      `json:"pools"`
	Collapsers []api.Collapser `json:"collapsers"`
}

func newState(server *api.Server, cluster *aggregate.Cluster) state {
	rollup := cluster.Snapshot()
	return state{server.Fleet(), cluster.Name(), time.Now().UTC(), api.NewCommands(rollup), api.NewPools(rollup), api.NewCollapsers(rollup)}
}

// frame is a message that is encoded once for all viewers.
type frame struct {
	message *websocket.PreparedMessage
	err     error
}

func newFrame(s state) frame {
	text, err := json.Marshal(s)
	if err != nil {
		return frame{err: err}
	}
	message, err := websocket.NewPreparedMessage(websocket.TextMessage, text)
	return frame{message, err}
}

func socketHandler(server *api.Server, cluster *aggregate.Cluster, maxIncoming int64) echo.HandlerFunc {
	hub := fanout.New(func() frame { return newFrame(newState(server, cluster)) }, cluster.Changed)
	return func(c echo.Context) error {
		var refusal error
		upgrader := websocket.Upgrader{
			// A state is compressed once, to about a tenth, and that is what makes many viewers cheap.
			EnableCompression: true,
			// Package access has checked it, and knows the public URLs.
			CheckOrigin: func(*http.Request) bool { return true },
			Error: func(_ http.ResponseWriter, _ *http.Request, status int, reason error) {
				refusal = echo.NewHTTPError(status, reason.Error())
			},
		}
		socket, err := upgrader.Upgrade(c.Response(), c.Request(), nil)
		if err != nil {
			return refusal
		}
		socket.SetReadLimit(maxIncoming)
		serveSocket(c.Request().Context(), socket, hub, server.Interval)
		return nil
	}
}

func serveSocket(ctx context.Context, socket *websocket.Conn, hub *fanout.Hub[frame], interval time.Duration) {
	ctx, cancel := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer cancel()
	// Reading is what answers pings and notices that the viewer has left.
	helpers.Go(func() {
		defer cancel()
		for {
			if _, _, err := socket.ReadMessage(); err != nil {
				return
			}
		}
	})
	// Closing also ends a write to a viewer who has stopped reading.
	helpers.Go(func() {
		<-ctx.Done()
		goodbye := websocket.FormatCloseMessage(websocket.CloseGoingAway, "")
		_ = socket.WriteControl(websocket.CloseMessage, goodbye, time.Now().Add(closeLimit))
		_ = socket.Close()
	})
	hub.Listen(ctx, min(interval, slowestInterval), func(f frame) error {
		if f.err != nil {
			return f.err
		}
		if err := socket.SetWriteDeadline(time.Now().Add(writeLimit)); err != nil {
			return err
		}
		return socket.WritePreparedMessage(f.message)
	})
}
