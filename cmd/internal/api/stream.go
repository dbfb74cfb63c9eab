package api

import (
	"github.com/labstack/echo/v4"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/internal/wire/native"
	"github.com/fusebox/fusebox/stream"
)

// streamHandler serves /turbine.stream. A stream in Hystrix's encoding ends with its cluster. A native one
// goes on for as long as the cluster's log, so that its reader gets the last deltas.
func (s *Server) streamHandler() echo.HandlerFunc {
	newHandler := func(served stream.Snapshotter) echo.HandlerFunc {
		return echo.WrapHandler(stream.Handler(served, stream.Interval(s.Interval), stream.AllowDelay()))
	}
	hystrix := perCluster(s.Aggregator, func(cluster *aggregate.Cluster) echo.HandlerFunc { return newHandler(cluster) })
	logs := shared(s.findLog, func(log *aggregate.Log) echo.HandlerFunc { return newHandler(log) })
	return func(c echo.Context) error {
		if c.Request().Header.Get(native.RequestHeader) == native.Encoding {
			return logs(c)
		}
		return hystrix(c)
	}
}

func (s *Server) findLog(name string) (*aggregate.Log, error) {
	log := s.Aggregator.Log(name)
	if log != nil && (!log.Ended() || log.HasDeltas()) {
		return log, nil
	}
	cluster, err := find(s.Aggregator, name)
	if err != nil {
		return nil, err
	}
	return cluster.Log(), nil
}
