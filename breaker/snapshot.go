package breaker

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// Snapshot returns the figures of every command, and of every pool that has been used.
// It changes no circuit's state.
func (r *Registry) Snapshot() *metrics.Snapshot {
	r.mu.Lock()
	slices.SortFunc(r.commands, func(a, b *Command) int { return strings.Compare(a.name, b.name) })
	commands, pools := slices.Clone(r.commands), slices.Collect(maps.Values(r.pools))
	r.mu.Unlock()
	slices.SortFunc(pools, func(a, b *pool) int { return strings.Compare(a.name, b.name) })

	series := make([]metrics.Series, len(commands), len(commands)+len(pools))
	wall := time.Now()
	now := wall.Sub(r.epoch)
	for i, c := range commands {
		c.describe(&series[i], now, wall)
	}
	for _, p := range pools {
		var s metrics.Series
		if p.describe(&s, now); s.Counts[metrics.TasksStarted] > 0 {
			series = append(series, s)
		}
	}
	return &metrics.Snapshot{Source: r.id, Hosts: 1, Series: series, Transitions: r.journal.recent()}
}

func (c *Command) describe(series *metrics.Series, now time.Duration, wall time.Time) {
	c.lockAt(now)
	defer c.mu.Unlock()
	c.collectNotes()
	c.window.describe(series, now)

	s := c.settings.Load()
	series.Key, series.Group = metrics.Key{Kind: metrics.Command, Name: c.name}, s.group
	if c.shown != Closed {
		series.OpenSince = wall.Add(c.openSince - now)
	}
	series.Counts[metrics.Hosts] = 1
	series.Counts[metrics.OpenHosts] = metrics.Flag(c.shown != Closed)
	series.Counts[metrics.HalfOpenHosts] = metrics.Flag(c.shown == HalfOpen)
	series.Counts[metrics.Active] = c.runs.active()

	limit := s.maxConcurrent
	if s.pool != nil {
		series.Pool, limit = s.pool.name, s.pool.size.Load()
	}
	include := series.Settings.Include
	include(metrics.TimeoutMillis, millis(s.timeout))
	include(metrics.VolumeThreshold, s.volumeThreshold)
	include(metrics.ErrorThreshold, s.errorThreshold)
	include(metrics.SleepWindowMillis, millis(s.sleepWindow))
	include(metrics.CircuitEnabled, 1)
	include(metrics.ForceOpen, metrics.Flag(s.forceOpen))
	include(metrics.ForceClosed, metrics.Flag(s.forceClosed))
	include(metrics.Inline, metrics.Flag(s.inline))
	include(metrics.InterruptOnTimeout, 1)
	include(metrics.MaxConcurrent, limit)
	include(metrics.MaxConcurrentFallbacks, s.maxFallbacks)
}

func (p *pool) describe(series *metrics.Series, now time.Duration) {
	p.lockAt(now)
	defer p.mu.Unlock()
	p.window.describe(series, now)
	series.Key = metrics.Key{Kind: metrics.Pool, Name: p.name}
	counts := &series.Counts
	counts[metrics.Hosts] = 1
	// A goroutine belongs to a pool only while it runs a call.
	counts[metrics.Active], counts[metrics.Workers], counts[metrics.PeakWorkers] = p.active, p.active, p.peak
	counts[metrics.CoreWorkers], counts[metrics.MaxWorkers] = p.size.Load(), p.size.Load()
	counts[metrics.TasksStarted], counts[metrics.TasksCompleted] = p.started, p.started-p.active
}
