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
	pools := slices.Collect(maps.Values(r.pools))
	collapsers := slices.Collect(maps.Values(r.collapsers))
	r.mu.Unlock()
	slices.SortFunc(pools, func(a, b *pool) int { return strings.Compare(a.name, b.name) })
	slices.SortFunc(collapsers, func(a, b *collapserCore) int { return strings.Compare(a.name, b.name) })

	series := make([]metrics.Series, len(commands), len(commands)+len(pools)+len(collapsers))
	wall := time.Now()
	now := wall.Sub(r.clock.Epoch)
	for i, c := range commands {
		c.fillSeries(&series[i], now, wall)
	}
	for _, p := range pools {
		var s metrics.Series
		p.fillSeries(&s, now)
		if s.Totals.TasksStarted > 0 {
			series = append(series, s)
		}
	}
	for _, c := range collapsers {
		series = append(series, metrics.Series{})
		c.fillSeries(&series[len(series)-1], now)
	}
	return &metrics.Snapshot{
		Origin:      r.id,
		AlsoPushes:  r.pushers.Load() > 0,
		Hosts:       1,
		Series:      series,
		Transitions: r.transitions.recent(),
	}
}

// TrackPush makes the registry's snapshots say that they are being pushed, until done is called. A
// turbine that also follows the service's stream then knows to count it only once. stream.Push and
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

func (c *Command) fillSeries(series *metrics.Series, now time.Duration, wall time.Time) {
	c.lockAndAdvance(now)
	defer c.mu.Unlock()
	c.flush()
	c.window.fillSeries(series, now)

	s := c.settings.Load()
	series.Key = metrics.Key{Kind: metrics.Command, Name: c.name}
	series.Group = s.group
	if c.lastState != Closed {
		series.OpenSince = wall.Add(c.openSince - now)
	}
	series.Levels.Hosts = 1
	series.Levels.OpenHosts = metrics.Flag(c.lastState != Closed)
	series.Levels.HalfOpenHosts = metrics.Flag(c.lastState == HalfOpen)
	series.Levels.WouldOpenHosts = metrics.Flag(c.lastObserveOnlyState != Closed)
	series.Levels.Active = c.runs.active()

	limit := s.number(setting.SemaphoreSize)
	if s.pool != nil {
		series.Pool = s.pool.name
		limit = s.pool.currentMaxSize()
	}
	series.Settings.Include(setting.MaxConcurrent, limit)
	s.fillSettings(series, setting.OfCommand)
}

// fillSettings gives a series the settings that belong to its kind.
func (v *settingValues) fillSettings(series *metrics.Series, kind setting.Owner) {
	for id, row := range setting.Reported {
		// MaxConcurrent only stands for other settings, of which a command reports the one in force.
		if row.Owner&kind != 0 && id != setting.MaxConcurrent {
			series.Settings.Include(id, row.ToWire(v.numbers[id]))
		}
	}
}

func (p *pool) fillSeries(series *metrics.Series, now time.Duration) {
	p.lockAndAdvance(now)
	defer p.mu.Unlock()
	p.window.fillSeries(series, now)
	series.Key = metrics.Key{Kind: metrics.Pool, Name: p.name}
	levels := &series.Levels
	levels.Hosts = 1
	levels.Queued = p.queued()
	levels.CoreWorkers = p.coreSize
	levels.MaxWorkers = p.maxSize
	// A goroutine belongs to a pool only while it runs a call.
	levels.Active, levels.Workers = p.active, p.active
	series.Totals = metrics.Totals{PeakWorkers: p.peak, TasksStarted: p.started, TasksCompleted: p.completed}
	p.settings.fillSettings(series, setting.OfPool)
}

func (c *collapserCore) fillSeries(series *metrics.Series, now time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.window.advance(now)
	c.window.fillSeries(series, now)
	series.Key = metrics.Key{Kind: metrics.Collapser, Name: c.name}
	series.TotalLatency = metrics.Histogram{}
	series.Levels.Hosts = 1
	c.settings.Load().fillSettings(series, setting.OfCollapser)
}
