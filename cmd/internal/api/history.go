package api

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/fusebox/fusebox/cmd/internal/discovery"
	"github.com/fusebox/fusebox/cmd/internal/history"
)

func (s *Server) addHistoryRoutes(e *echo.Echo) {
	e.Match(readMethods, "/api/v1/history/catalog", s.catalog)
	for name, handle := range map[string]func(echo.Context, string) error{"history": s.history, "history.csv": s.historyCSV, "transitions": s.transitions} {
		e.Match(readMethods, "/api/v1/clusters/:cluster/"+name, func(c echo.Context) error {
			cluster, err := s.findRecorded(pathParam(c, "cluster"), c.QueryParam("command"))
			if err != nil {
				return err
			}
			return handle(c, cluster)
		})
	}
}

// findRecorded is [find] for a cluster that is live, or that history knows.
func (s *Server) findRecorded(name, command string) (string, error) {
	wanted := cmp.Or(name, discovery.DefaultCluster)
	if s.History.Recognize(wanted, command) {
		return wanted, nil
	}
	past := s.pastClusters()
	if slices.Contains(past, wanted) {
		return wanted, nil
	}
	live, err := find(s.Aggregator, name)
	if err == nil {
		return live.Name(), nil
	}
	place := slices.IndexFunc(past, func(other string) bool { return strings.EqualFold(other, wanted) })
	if place < 0 {
		return "", err
	}
	return past[place], nil
}

func (s *Server) pastClusters() []string {
	return slices.DeleteFunc(s.History.Clusters(), func(name string) bool { return s.Aggregator.Cluster(name) != nil })
}

// timeRange reads from and to, each a time or a duration before now.
func (s *Server) timeRange(c echo.Context, usual time.Duration) (from, to time.Time, err error) {
	now := time.Now()
	read := func(name string, unset time.Time) time.Time {
		// A + in a query that was not escaped arrives as a space.
		text := strings.ReplaceAll(c.QueryParam(name), " ", "+")
		if ago, notADuration := time.ParseDuration(text); notADuration == nil {
			return now.Add(-ago.Abs())
		}
		t, notATime := time.Parse(time.RFC3339, text)
		if text == "" {
			return unset
		} else if notATime != nil {
			err = refuse(http.StatusBadRequest, "%s: expected a time such as 2027-01-31T09:00:00Z, or how long ago, such as 90m", name)
		}
		return t
	}
	to = read("to", now)
	from = read("from", to.Add(-usual))
	switch {
	case err != nil:
	case from.After(to):
		err = refuse(http.StatusBadRequest, "from is after to")
	case to.Sub(from) > s.MaxRange:
		err = refuse(http.StatusBadRequest, "refused: the range is too long (limits.historyRange is %s)", s.MaxRange)
	}
	return from.UTC(), to.UTC(), err
}

func unixTime(seconds int64) time.Time { return time.Unix(seconds, 0).UTC() }

// RecordedCluster is a cluster that history knows.
type RecordedCluster struct {
	Name     string            `json:"name"`
	Commands []RecordedCommand `json:"commands"`
}

// RecordedCommand is a command that history knows, with its first and last second of figures.
type RecordedCommand struct {
	Name  string    `json:"name"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

func (s *Server) catalog(c echo.Context) error {
	clusters := []RecordedCluster{}
	for name, commands := range s.History.Commands() {
		if cmp.Or(c.QueryParam("cluster"), name) == name {
			clusters = append(clusters, RecordedCluster{name, convert(commands, func(known *history.KnownCommand) RecordedCommand {
				return RecordedCommand{known.Name, unixTime(known.First), unixTime(known.Last)}
			})})
		}
	}
	slices.SortFunc(clusters, func(a, b RecordedCluster) int { return strings.Compare(a.Name, b.Name) })
	return c.JSON(http.StatusOK, object{"clusters": clusters})
}
