// Package breakerprom exports a registry's metrics to Prometheus:
//
//	prometheus.MustRegister(breakerprom.NewCollector(reg))
//
// The counters cover the whole life of each command, and the gauges cover its rolling window.
package breakerprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/internal/promexport"
	"github.com/fusebox/fusebox/metrics"
)

// Collector is a [prometheus.Collector]. It reads the registry at each scrape, and adds nothing
// to a call. docs/metrics.md lists the metrics.
type Collector struct {
	registry *breaker.Registry
	window   *promexport.Exporter
	counters map[*prometheus.Desc]map[metrics.Outcome]string
}

// NewCollector returns a collector for a registry.
func NewCollector(reg *breaker.Registry) *Collector {
	labels := []string{"command", "outcome"}
	return &Collector{reg, promexport.New("fusebox"), map[*prometheus.Desc]map[metrics.Outcome]string{
		prometheus.NewDesc("fusebox_command_calls_total", "Calls, by outcome.", labels, nil): promexport.Outcomes,
		prometheus.NewDesc("fusebox_command_fallbacks_total", "Calls that needed a fallback, by what came of it.", labels, nil): {
			metrics.FallbackSuccess: "success", metrics.FallbackFailure: "failure", metrics.FallbackRejected: "rejected",
			metrics.FallbackMissing: "missing", metrics.FallbackDisabled: "disabled",
		},
	}}
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	c.window.Describe(out)
	for desc := range c.counters {
		out <- desc
	}
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	c.window.Collect(out, c.registry.Snapshot())
	for _, command := range c.registry.Commands() {
		totals := command.Totals()
		for desc, outcomes := range c.counters {
			for count, outcome := range outcomes {
				out <- promexport.Metric(desc, prometheus.CounterValue, float64(totals[count]), command.Name(), outcome)
			}
		}
	}
}
