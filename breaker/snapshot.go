package breaker

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

// Snapshot returns the figures of every command and collapser, and of every pool that has been used.
// It changes no circuit's state.
func (r *Registry) Snapshot() *metrics.Snapshot {
	commands := r.Commands()
	r.mu.Lock()
	pools, collapsers := slices.Collect(maps.Values(r.pools)), slices.Collect(maps.Values(r.collapsers))
	r.mu.Unlock()
	slices.SortFunc(pools, func(a, b *pool) int { return strings.Compare(a.name, b.name) })
	slices.SortFunc(collapsers, func(a, b *collapserCore) int { return strings.Compare(a.name, b.name) })

	series := make([]metrics.Series, len(commands), len(commands)+len(pools)+len(collapsers))
	wall := time.Now()
	now := wall.Sub(r.clock.Epoch)
	for i, c := range commands {
		c.describe(&series[i], now, wall)
	}
	for _, p := range pools {
		var s metrics.Series
		p.describe(&s, now)
		if s.Totals.TasksStarted > 0 {
			series = append(series, s)
		}
	}
	for _, c := range collapsers {
		series = append(series, metrics.Series{})
		c.describe(&series[len(series)-1], now)
	}
	return &metrics.Snapshot{Origin: r.id, AlsoPushes: r.pushers.Load() > 0, Hosts: 1, Series: series, Transitions: r.journal.recent()}
}

// TrackPush makes the registry's snapshots say that they are being pushed, until done is called.
// That is how turbines know to count only once a service that they also follow. stream.Push and
// package natspush call it for you.
func (r *Registry) TrackPush() (done func()) {
	r.pushers.Add(1)
	return func() { r.pushers.Add(-1) }
}

// Totals returns how often each outcome has happened since the command was made.
func (c *Command) Totals() metrics.Counts {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flush()
	return c.window.totals()
}

func (c *Command) describe(series *metrics.Series, now time.Duration, wall time.Time) {
	c.lockAt(now)
	defer c.mu.Unlock()
	c.flush()
	c.window.describe(series, now)

	s := c.settings.Load()
	series.Key, series.Group = metrics.Key{Kind: metrics.Command, Name: c.name}, s.group
	if c.shown != Closed {
		series.OpenSince = wall.Add(c.openSince - now)
	}
	series.Levels.Hosts = 1
	series.Levels.OpenHosts = metrics.Flag(c.shown != Closed)
	series.Levels.HalfOpenHosts = metrics.Flag(c.shown == HalfOpen)
	series.Levels.WouldOpenHosts = metrics.Flag(c.observed != Closed)
	series.Levels.Active = c.runs.active()

	limit := s.number(setting.SemaphoreSize)
	if s.pool != nil {
		series.Pool, limit = s.pool.name, s.pool.maximum()
	}
	series.Settings.Include(setting.MaxConcurrent, limit)
	s.describe(series, setting.OfCommand)
}

// describe gives a series the settings that belong to its kind.
func (v *values) describe(series *metrics.Series, kind setting.Owner) {
	for id, row := range setting.Reported {
		// MaxConcurrent only stands for other settings, of which a command reports the one in force.
		if row.Owner&kind != 0 && id != setting.MaxConcurrent {
			series.Settings.Include(id, row.ToWire(v.numbers[id]))
		}
	}
}

func (p *pool) describe(series *metrics.Series, now time.Duration) {
	p.lockAt(now)
	defer p.mu.Unlock()
	p.window.describe(series, now)
	series.Key = metrics.Key{Kind: metrics.Pool, Name: p.name}
	levels := &series.Levels
	levels.Hosts, levels.Queued, levels.CoreWorkers, levels.MaxWorkers = 1, p.queued(), p.core, p.most
	// A goroutine belongs to a pool only while it runs a call.
	levels.Active, levels.Workers = p.active, p.active
	series.Totals = metrics.Totals{PeakWorkers: p.peak, TasksStarted: p.started, TasksCompleted: p.completed}
	p.values.describe(series, setting.OfPool)
}

func (c *collapserCore) describe(series *metrics.Series, now time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.window.advance(now)
	c.window.describe(series, now)
	series.Key, series.TotalLatency = metrics.Key{Kind: metrics.Collapser, Name: c.name}, metrics.Histogram{}
	series.Levels.Hosts = 1
	c.settings.Load().describe(series, setting.OfCollapser)
}
