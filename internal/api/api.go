// Package api is the HTTP routes that turbine and dashboard both answer.
package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/discovery"
	"github.com/fusebox/fusebox/internal/history"
	"github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

// Read is the methods of a route that changes nothing.
var Read = []string{http.MethodGet, http.MethodHead}

// Server is what the routes answer from.
type Server struct {
	Aggregator *aggregate.Aggregator
	// Client reaches the turbines that have no client of their own.
	Client *http.Client
	// Interval is the time between the frames of a stream.
	Interval time.Duration
	// AskPeers, if set, puts a question to the other turbines of a shared fleet: see [Server.Answer].
	AskPeers func(ctx context.Context, question []byte) (answers [][]byte, complete bool)
	// Push, if set, takes pushed snapshots of up to MaxPushBytes.
	Push         func(context.Context, stream.Pushed) error
	MaxPushBytes int64
	// History, if set, answers for ranges of up to MaxRange.
	History  *history.History
	MaxRange time.Duration
}

// Router returns the shared routes. Its errors are JSON with a message.
func (s *Server) Router() *echo.Echo {
	e := echo.New()
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			c.Response().Header().Set("X-Content-Type-Options", "nosniff")
			return next(c)
		}
	})
	e.Match(Read, "/healthz", func(c echo.Context) error { return c.JSON(http.StatusOK, object{"status": "ok"}) })
	e.Match(Read, "/metrics", echo.WrapHandler(metricsHandler(s.Aggregator)))
	e.Match(Read, "/turbine.stream", PerCluster(s.Aggregator, func(cluster *aggregate.Cluster) echo.HandlerFunc {
		return echo.WrapHandler(stream.Handler(cluster, stream.Interval(s.Interval), stream.AllowDelay()))
	}))
	e.Match(Read, "/clusters", s.springClusters)
	e.Match(Read, "/api/v1/clusters", func(c echo.Context) error { return c.JSON(http.StatusOK, s.Fleet()) })
	e.POST("/api/v1/push", s.push)

	route := func(name string, handle func(echo.Context, *aggregate.Cluster) error) {
		e.Match(Read, "/api/v1/clusters/:cluster/"+name, func(c echo.Context) error {
			cluster, err := find(s.Aggregator, pathParam(c, "cluster"))
			if err != nil {
				return err
			}
			return handle(c, cluster)
		})
	}
	list := func(name string, items func(*metrics.Snapshot) any) {
		route(name, func(c echo.Context, cluster *aggregate.Cluster) error {
			rollup := cluster.Snapshot()
			return c.JSON(http.StatusOK, object{"hosts": rollup.Hosts, "missingHosts": rollup.MissingHosts, "partial": rollup.Partial, name: items(rollup)})
		})
	}
	list("commands", func(rollup *metrics.Snapshot) any { return NewCommands(rollup) })
	list("pools", func(rollup *metrics.Snapshot) any { return NewPools(rollup) })
	list("collapsers", func(rollup *metrics.Snapshot) any { return NewCollapsers(rollup) })
	route("command", s.command)
	route("instances", s.instances)
	if s.History != nil {
		route("history", s.history)
		route("history.csv", s.historyCSV)
		route("transitions", s.transitions)
	}
	return e
}

type object = map[string]any

func refuse(status int, format string, args ...any) error {
	return echo.NewHTTPError(status, fmt.Sprintf(format, args...))
}

// limitParam reads how many items of a list are wanted.
func limitParam(c echo.Context, usual int) (int, error) {
	if c.QueryParam("limit") == "" {
		return usual, nil
	}
	limit, err := strconv.Atoi(c.QueryParam("limit"))
	if err != nil || limit < 1 {
		return 0, refuse(http.StatusBadRequest, "limit: expected a whole number above 0")
	}
	return min(limit, math.MaxInt32), nil
}

func (s *Server) push(c echo.Context) error {
	if s.Push == nil {
		return refuse(http.StatusForbidden, "pushing is off; start this program with --accept-push")
	}
	frame, err := io.ReadAll(http.MaxBytesReader(c.Response(), c.Request().Body, s.MaxPushBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refuse(http.StatusRequestEntityTooLarge, "refused: the snapshot is too large (limits.eventBytes is %d)", s.MaxPushBytes)
	}
	if err == nil {
		err = s.Push(c.Request().Context(), stream.ParsePushed(c.QueryString(), frame))
	}
	if errors.Is(err, ErrUnavailable) {
		return refuse(http.StatusServiceUnavailable, "%v", err)
	} else if err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	return c.NoContent(http.StatusNoContent)
}

// ErrUnavailable marks an error of [Server.Push] that is not the pusher's fault.
var ErrUnavailable = errors.New("cannot pass the snapshot on")

// PerCluster serves an endless response for the cluster in the query. It makes one handler
// for each cluster, so that its clients can share frames, and ends them when the cluster goes.
func PerCluster(fleet *aggregate.Aggregator, newHandler func(*aggregate.Cluster) echo.HandlerFunc) echo.HandlerFunc {
	var handlers sync.Map // *aggregate.Cluster to echo.HandlerFunc
	return func(c echo.Context) error {
		cluster, err := find(fleet, c.QueryParam("cluster"))
		if err != nil {
			return err
		}
		handler, known := handlers.LoadOrStore(cluster, newHandler(cluster))
		if !known {
			context.AfterFunc(cluster.Context(), func() { handlers.Delete(cluster) })
		}
		ctx, cancel := context.WithCancel(c.Request().Context())
		defer cancel()
		defer context.AfterFunc(cluster.Context(), cancel)()
		c.SetRequest(c.Request().WithContext(ctx))
		return handler.(echo.HandlerFunc)(c)
	}
}

// find takes an empty name as the only cluster, or else the default one. Letter case matters only
// between clusters that differ in nothing else, since Eureka's names are in upper case.
func find(fleet *aggregate.Aggregator, name string) (*aggregate.Cluster, error) {
	wanted := cmp.Or(name, discovery.DefaultCluster)
	if cluster := fleet.Cluster(wanted); cluster != nil {
		return cluster, nil
	}
	var names []string
	clusters := fleet.Clusters()
	for _, cluster := range clusters {
		if strings.EqualFold(cluster.Name(), wanted) || (name == "" && len(clusters) == 1) {
			return cluster, nil
		}
		names = append(names, cluster.Name())
	}
	if len(names) == 0 {
		return nil, refuse(http.StatusNotFound, "no cluster named %q; there are no clusters yet", wanted)
	}
	return nil, refuse(http.StatusNotFound, "no cluster named %q; the clusters are %s", wanted, strings.Join(names[:min(len(names), 50)], ", "))
}

// pathParam undoes escapes, which echo leaves in when the path has one such as %2F.
func pathParam(c echo.Context, name string) string {
	value := c.Param(name)
	if unescaped, err := url.PathUnescape(value); err == nil && c.Request().URL.RawPath != "" {
		return unescaped
	}
	return value
}
