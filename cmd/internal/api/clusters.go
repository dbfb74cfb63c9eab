package api

import (
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/cmd/internal/discovery"
	"github.com/fusebox/fusebox/metrics"
)

// Overview is the clusters, and what is wrong with the view of them.
type Overview struct {
	Clusters  []Cluster  `json:"clusters"`
	Providers []Provider `json:"providers"`
	// EndedClusters have gone within the last minute, whose deltas can still be read.
	EndedClusters []EndedCluster `json:"endedClusters,omitempty"`
	// PastClusters has the names of those that only history knows.
	PastClusters []string `json:"pastClusters,omitempty"`
	// Gap says why a part of a shared fleet is missing, and HistoryProblem what is not being saved.
	Gap            string `json:"gap"`
	HistoryProblem string `json:"historyProblem"`
}

// Cluster is one cluster's health.
type Cluster struct {
	Name           string  `json:"name"`
	Hosts          int64   `json:"hosts"`
	MissingHosts   int64   `json:"missingHosts"`
	Partial        bool    `json:"partial"`
	Commands       int     `json:"commands"`
	OpenCommands   int64   `json:"openCommands"`
	Calls          int64   `json:"calls"`
	Errors         int64   `json:"errors"`
	CallsPerSecond float64 `json:"callsPerSecond"`
}

// EndedCluster is a cluster that has gone.
type EndedCluster struct {
	Name string `json:"name"`
}

// Provider is one file or registry that lists targets.
type Provider struct {
	Name    string `json:"name"`
	Targets int    `json:"targets"`
	Error   string `json:"error"`
}

// longestWait is how long a request for the clusters waits for a new one.
const longestWait = 5 * time.Second

// clusters can wait for a new cluster. That lets the tier above follow one at once, and have a short job's
// calls before this program stops.
func (s *Server) clusters(c echo.Context) error {
	begun, next := s.Aggregator.Begun()
	if c.QueryParam("after") == strconv.FormatInt(begun, 10) {
		select {
		case <-next:
		case <-time.After(longestWait):
		case <-c.Request().Context().Done():
		}
		begun, _ = s.Aggregator.Begun()
	}
	return c.JSON(http.StatusOK, struct {
		Overview
		ClustersBegun int64 `json:"clustersBegun"`
	}{s.overview(), begun})
}

func (s *Server) overview() Overview {
	overview := Overview{Clusters: convert(s.Aggregator.Clusters(), newCluster), Providers: newProviders(s.Providers), Gap: s.Aggregator.Gap()}
	for _, log := range s.Aggregator.Logs() {
		if log.Ended() && log.HasDeltas() {
			overview.EndedClusters = append(overview.EndedClusters, EndedCluster{log.Name()})
		}
	}
	if s.History != nil {
		overview.HistoryProblem, overview.PastClusters = s.History.Problem(), s.pastClusters()
	}
	return overview
}

func newProviders(providers *discovery.Manager) []Provider {
	return convert(providers.Statuses(), func(p *discovery.ProviderStatus) Provider { return Provider{p.Name, p.Targets, p.Problem} })
}

func newCluster(cluster **aggregate.Cluster) Cluster {
	rollup := (*cluster).Snapshot()
	commands := rollup.Of(metrics.Command)
	c := Cluster{Name: (*cluster).Name(), Hosts: rollup.Hosts, MissingHosts: rollup.MissingHosts, Partial: rollup.Partial, Commands: len(commands)}
	for i := range commands {
		s := &commands[i]
		c.OpenCommands += min(1, s.Levels.OpenHosts)
		c.Calls += s.Counts.Calls()
		c.Errors += s.Counts.Errors()
		c.CallsPerSecond += s.Rates.CallsPerSecond()
	}
	return c
}

// springClusters answers as Spring Cloud's Turbine does.
func (s *Server) springClusters(c echo.Context) error {
	return c.JSON(http.StatusOK, convert(s.Aggregator.Clusters(), func(cluster **aggregate.Cluster) object {
		name := (*cluster).Name()
		return object{"name": name, "link": c.Scheme() + "://" + c.Request().Host + "/turbine.stream?cluster=" + url.QueryEscape(name)}
	}))
}
