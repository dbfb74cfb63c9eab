package web

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	"github.com/labstack/echo/v4"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/internal/api"
	"github.com/fusebox/fusebox/internal/fanout"
	"github.com/fusebox/fusebox/stream"
)

const (
	writeLimit = 10 * time.Second
	closeLimit = 200 * time.Millisecond
	// maxIncoming is small because the page has nothing to say.
	maxIncoming = 1 << 10
	// maxProblems is as many as anybody reads; the instances route has them all.
	maxProblems = 20
)

// state is each message on the WebSocket: all that the page shows, so a viewer who misses
// one has lost nothing.
type state struct {
	api.Fleet
	Cluster      string         `json:"cluster"`
	Time         time.Time      `json:"time"`
	Hosts        int64          `json:"hosts"`
	MissingHosts int64          `json:"missingHosts"`
	Problems     []api.Instance `json:"problems"`
	Commands     []api.Command  `json:"commands"`
}

func newState(fleet *aggregate.Aggregator, cluster *aggregate.Cluster) state {
	rollup := cluster.Snapshot()
	notUp := slices.DeleteFunc(cluster.Instances(), func(s aggregate.InstanceStatus) bool { return s.State == aggregate.Up })
	return state{
		Fleet: api.NewFleet(fleet), Cluster: cluster.Name(), Time: time.Now().UTC(),
		Hosts: rollup.Hosts, MissingHosts: rollup.MissingHosts,
		Problems: api.NewInstances(notUp[:min(len(notUp), maxProblems)]), Commands: api.NewCommands(rollup),
	}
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

func socketHandler(fleet *aggregate.Aggregator, cluster *aggregate.Cluster) echo.HandlerFunc {
	hub := fanout.New(func() frame { return newFrame(newState(fleet, cluster)) }, cluster.Changed)
	return func(c echo.Context) error {
		var refusal error
		// By default the upgrader refuses a page from another origin.
		upgrader := websocket.Upgrader{Error: func(_ http.ResponseWriter, _ *http.Request, status int, reason error) {
			refusal = echo.NewHTTPError(status, reason.Error())
		}}
		socket, err := upgrader.Upgrade(c.Response(), c.Request(), nil)
		if err != nil {
			return refusal
		}
		serveSocket(c.Request().Context(), socket, hub)
		return nil
	}
}

func serveSocket(ctx context.Context, socket *websocket.Conn, hub *fanout.Hub[frame]) {
	ctx, cancel := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer cancel()
	// Reading is what answers pings and notices that the viewer has left.
	helpers.Go(func() {
		defer cancel()
		socket.SetReadLimit(maxIncoming)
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
	hub.Listen(ctx, stream.DefaultInterval, func(f frame) error {
		if f.err != nil {
			return f.err
		}
		if err := socket.SetWriteDeadline(time.Now().Add(writeLimit)); err != nil {
			return err
		}
		return socket.WritePreparedMessage(f.message)
	})
}
