// Package api is the HTTP routes that turbine and dashboard both answer.
package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/labstack/echo/v4"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/discovery"
	"github.com/fusebox/fusebox/stream"
)

// Read is the methods of a route that changes nothing.
var Read = []string{http.MethodGet, http.MethodHead}

// New returns a router with the shared routes. Its errors are JSON with a message.
func New(fleet *aggregate.Aggregator) *echo.Echo {
	e := echo.New()
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			c.Response().Header().Set("X-Content-Type-Options", "nosniff")
			return next(c)
		}
	})
	e.Match(Read, "/healthz", func(c echo.Context) error {
		return c.JSON(http.StatusOK, map[string]string{"status": "ok"})
	})
	e.Match(Read, "/turbine.stream", PerCluster(fleet, func(cluster *aggregate.Cluster) echo.HandlerFunc {
		return echo.WrapHandler(stream.Handler(cluster))
	}))
	e.Match(Read, "/api/v1/clusters", func(c echo.Context) error { return c.JSON(http.StatusOK, NewFleet(fleet)) })

	route := func(list string, reply func(*aggregate.Cluster) any) {
		e.Match(Read, "/api/v1/clusters/:cluster/"+list, func(c echo.Context) error {
			cluster, err := find(fleet, pathParam(c, "cluster"))
			if err != nil {
				return err
			}
			return c.JSON(http.StatusOK, map[string]any{list: reply(cluster)})
		})
	}
	route("commands", func(cluster *aggregate.Cluster) any { return NewCommands(cluster.Snapshot()) })
	route("instances", func(cluster *aggregate.Cluster) any { return NewInstances(cluster.Instances()) })
	return e
}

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

// find takes an empty name as the only cluster, or else the default one.
func find(fleet *aggregate.Aggregator, name string) (*aggregate.Cluster, error) {
	names := fleet.ClusterNames()
	if name == "" {
		name = discovery.DefaultCluster
		if len(names) == 1 {
			name = names[0]
		}
	}
	if cluster := fleet.Cluster(name); cluster != nil {
		return cluster, nil
	}
	known := "there are no clusters yet"
	if len(names) > 0 {
		known = "the clusters are " + strings.Join(names, ", ")
	}
	return nil, echo.NewHTTPError(http.StatusNotFound, fmt.Sprintf("no cluster named %q; %s", name, known))
}

// pathParam undoes escapes, which echo leaves in when the path has one such as %2F.
func pathParam(c echo.Context, name string) string {
	value := c.Param(name)
	if unescaped, err := url.PathUnescape(value); err == nil && c.Request().URL.RawPath != "" {
		return unescaped
	}
	return value
}
