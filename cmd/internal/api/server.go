// Package api is the HTTP routes that turbine and dashboard both answer.
package api

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/cmd/internal/discovery"
	"github.com/fusebox/fusebox/cmd/internal/history"
	"github.com/fusebox/fusebox/cmd/internal/source"
	"github.com/fusebox/fusebox/internal/push"
	"github.com/fusebox/fusebox/metrics"
)

// readMethods is those of a route that changes nothing.
var readMethods = []string{http.MethodGet, http.MethodHead}

// Peers is the other turbines of a shared fleet, each of which replies with [InstanceLister.Answer].
type Peers interface {
	Ask(ctx context.Context, question []byte) (answers [][]byte, complete bool)
}

// Server is what the routes answer from. Nothing in it changes once it serves.
type Server struct {
	Aggregator *aggregate.Aggregator
	Sources    *source.Manager
	Providers  *discovery.Manager
	Instances  *InstanceLister
	// Peers is nil unless the program shares a fleet.
	Peers Peers
	// Interval is the time between the frames of a stream.
	Interval time.Duration
	// Push, if set, takes pushed reports of up to MaxPushBytes.
	Push         func(context.Context, push.Report) error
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
	e.Match(readMethods, "/healthz", func(c echo.Context) error { return c.JSON(http.StatusOK, object{"status": "ok"}) })
	e.Match(readMethods, "/metrics", echo.WrapHandler(s.metricsHandler()))
	e.Match(readMethods, "/turbine.stream", s.streamHandler())
	e.Match(readMethods, "/clusters", s.springClusters)
	e.Match(readMethods, "/api/v1/clusters", s.clusters)
	e.POST("/api/v1/push", s.push)

	route := func(name string, handle func(echo.Context, *aggregate.Cluster) error) {
		e.Match(readMethods, "/api/v1/clusters/:cluster/"+name, func(c echo.Context) error {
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
	list("commands", func(rollup *metrics.Snapshot) any { return newCommands(rollup) })
	list("pools", func(rollup *metrics.Snapshot) any { return newPools(rollup) })
	list("collapsers", func(rollup *metrics.Snapshot) any { return newCollapsers(rollup) })
	route("command", s.command)
	route("instances", s.instances)
	if s.History != nil {
		s.addHistoryRoutes(e)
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
