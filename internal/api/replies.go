package api

import (
	"math"
	"time"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/metrics"
)

// The types here are the JSON that docs/api.md describes. A nil pointer is an unknown value.

// Fleet is the clusters, and the providers that their targets come from.
type Fleet struct {
	Clusters  []Cluster  `json:"clusters"`
	Providers []Provider `json:"providers"`
}

// Cluster is one entry of [Fleet].
type Cluster struct {
	Name string `json:"name"`
}

// Provider is one entry of [Fleet].
type Provider struct {
	Name    string `json:"name"`
	Targets int    `json:"targets"`
	Error   string `json:"error"`
}

// NewFleet describes an aggregator.
func NewFleet(fleet *aggregate.Aggregator) Fleet {
	return Fleet{
		Clusters: convert(fleet.ClusterNames(), func(name *string) Cluster { return Cluster{*name} }),
		Providers: convert(fleet.Providers(), func(p *aggregate.ProviderStatus) Provider {
			return Provider{p.Name, p.Targets, p.Problem}
		}),
	}
}

// Instance is one target.
type Instance struct {
	ID           string          `json:"id"`
	State        aggregate.State `json:"state"`
	Error        string          `json:"error"`
	LastEvent    *time.Time      `json:"lastEvent"`
	Events       int64           `json:"events"`
	BrokenEvents int64           `json:"brokenEvents"`
	LastBroken   string          `json:"lastBroken"`
}

// NewInstances describes a cluster's targets.
func NewInstances(statuses []aggregate.InstanceStatus) []Instance {
	return convert(statuses, func(s *aggregate.InstanceStatus) Instance {
		instance := Instance{
			ID: s.ID, State: s.State, Error: s.Problem,
			LastEvent: timeIfKnown(s.LastHeard), Events: s.Events, BrokenEvents: s.Broken,
		}
		if s.LastBroken != nil {
			instance.LastBroken = s.LastBroken.Error()
		}
		return instance
	})
}

// Command is one command over all its hosts.
type Command struct {
	Name           string     `json:"name"`
	Group          string     `json:"group"`
	Hosts          int64      `json:"hosts"`
	OpenHosts      int64      `json:"openHosts"`
	HalfOpenHosts  int64      `json:"halfOpenHosts"`
	OpenSince      *time.Time `json:"openSince"`
	ForcedOpen     bool       `json:"forcedOpen"`
	ForcedClosed   bool       `json:"forcedClosed"`
	Calls          int64      `json:"calls"`
	Errors         int64      `json:"errors"`
	ErrorPercent   float64    `json:"errorPercent"`
	CallsPerSecond float64    `json:"callsPerSecond"`
	WindowMs       int64      `json:"windowMs"`
	Active         int64      `json:"active"`
	Outcomes       Outcomes   `json:"outcomes"`
	Latency        Latency    `json:"latency"`
}

// Outcomes is how the calls in the window ended. The first five add up to the calls.
type Outcomes struct {
	Success         int64 `json:"success"`
	Failure         int64 `json:"failure"`
	Timeout         int64 `json:"timeout"`
	Rejected        int64 `json:"rejected"`
	ShortCircuited  int64 `json:"shortCircuited"`
	BadRequest      int64 `json:"badRequest"`
	Cancelled       int64 `json:"cancelled"`
	CacheHit        int64 `json:"cacheHit"`
	FallbackSuccess int64 `json:"fallbackSuccess"`
	FallbackFailure int64 `json:"fallbackFailure"`
}

// Latency is the time that a command's function took.
type Latency struct {
	Exact  bool     `json:"exact"`
	MeanMs *float64 `json:"meanMs"`
	P50Ms  *float64 `json:"p50Ms"`
	P90Ms  *float64 `json:"p90Ms"`
	P99Ms  *float64 `json:"p99Ms"`
	MaxMs  *float64 `json:"maxMs"`
}

// NewCommands describes the commands of a snapshot, sorted by name.
func NewCommands(snapshot *metrics.Snapshot) []Command {
	return convert(snapshot.Of(metrics.Command), newCommand)
}

func newCommand(s *metrics.Series) Command {
	counts := &s.Counts
	forceOpen, _ := s.Settings.Get(metrics.ForceOpen)
	forceClosed, _ := s.Settings.Get(metrics.ForceClosed)
	return Command{
		Name: s.Name, Group: s.Group,
		Hosts: counts[metrics.Hosts], OpenHosts: counts[metrics.OpenHosts], HalfOpenHosts: counts[metrics.HalfOpenHosts],
		OpenSince: timeIfKnown(s.OpenSince), ForcedOpen: forceOpen.Max > 0, ForcedClosed: forceClosed.Max > 0,
		Calls: counts.Calls(), Errors: counts.Errors(), ErrorPercent: counts.ErrorPercent(),
		CallsPerSecond: s.Rates.CallsPerSecond(), WindowMs: s.Window().Milliseconds(), Active: counts[metrics.Active],
		Outcomes: Outcomes{
			Success: counts[metrics.Success], Failure: counts[metrics.Failure], Timeout: counts[metrics.Timeout],
			Rejected: counts.Rejected(), ShortCircuited: counts[metrics.ShortCircuited],
			BadRequest: counts[metrics.BadRequest], Cancelled: counts[metrics.Cancelled], CacheHit: counts[metrics.CacheHit],
			FallbackSuccess: counts[metrics.FallbackSuccess],
			FallbackFailure: counts[metrics.FallbackFailure] + counts[metrics.FallbackRejected],
		},
		Latency: newLatency(&s.Histogram),
	}
}

func newLatency(h *metrics.Histogram) Latency {
	latency := Latency{Exact: h.Exact()}
	if mean, known := h.Mean(); known {
		latency.MeanMs = new(math.Round(mean) / 1000)
	}
	if values, known := h.Percentiles(); known {
		millis := func(p metrics.Percentile) *float64 { return new(float64(values[p]) / 1000) }
		latency.P50Ms, latency.P90Ms = millis(metrics.P50), millis(metrics.P90)
		latency.P99Ms, latency.MaxMs = millis(metrics.P99), millis(metrics.P100)
	}
	return latency
}

func timeIfKnown(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC().Truncate(time.Millisecond))
}

// convert never returns nil, so that a list is never null.
func convert[From, To any](from []From, one func(*From) To) []To {
	to := make([]To, len(from))
	for i := range from {
		to[i] = one(&from[i])
	}
	return to
}
