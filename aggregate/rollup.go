package aggregate

import (
	"time"

	"github.com/fusebox/fusebox/internal/slots"
	"github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

const (
	// rollupLife is how long one rollup serves everybody who asks, unless a circuit changes.
	rollupLife = 100 * time.Millisecond
	// maxTiers lets the name of a turbine that has gone die out of a loop.
	maxTiers = 16
)

// rollup is a snapshot that is kept for a moment.
type rollup struct {
	snapshot *metrics.Snapshot
	madeAt   time.Time
	outdated <-chan struct{}
	slots    slots.Set
	// alsoPushing is the sources that are followed, and say that they push too.
	alsoPushing []string
}

func (r *rollup) serves(now time.Time, next <-chan struct{}, d *division) bool {
	return next == r.outdated && now.Sub(r.madeAt) < rollupLife && r.slots == d.Own
}

// Snapshot returns the rollup. Callers share it and must not change it.
func (c *Cluster) Snapshot() *metrics.Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, next, d := time.Now(), c.changed.Next(), c.aggregator.division.Load()
	if !d.shared {
		return c.ownRollup(d).snapshot
	}
	if c.whole.serves(now, next, d) {
		return c.whole.snapshot
	}
	own := c.ownRollup(d).snapshot
	c.merger.Add(own)
	for _, share := range d.Others {
		if part := share.Clusters[c.name]; part != nil {
			c.merger.Add(part)
		}
	}
	whole := c.merger.Take()
	whole.Origin, whole.Partial = own.Origin, whole.Partial || d.partial()
	for _, slot := range c.listed {
		whole.MissingHosts += metrics.Flag(!d.covered.Has(slot))
	}
	c.whole = rollup{snapshot: whole, madeAt: now, outdated: next, slots: d.Own}
	return whole
}

// ownRollup merges the instances that this aggregator has itself. It needs c.mu.
func (c *Cluster) ownRollup(d *division) *rollup {
	now, next := time.Now(), c.ownChanged.Next()
	if c.own.serves(now, next, d) {
		return &c.own
	}
	rest := metrics.Snapshot{Via: map[string]int64{}}
	var alsoPushing []string
	for _, s := range c.census(d, now) {
		// Even a source that is left out is named, or the two ends of a loop would keep taking
		// each other back.
		for source, tiers := range s.read.Via {
			if known, ok := rest.Via[source]; tiers < maxTiers && (tiers+1 < known || (!ok && len(rest.Via) < stream.MaxVia-1)) {
				rest.Via[source] = tiers + 1
			}
		}
		if s.counted {
			s.feed.AddTo(&c.merger)
		} else if !s.stoodInFor {
			rest.MissingHosts += max(1, s.lastHosts)
			rest.Partial = rest.Partial || s.lastHosts > 1
		}
		if s.state == Up && s.read.Pushed && !s.in.pushes {
			alsoPushing = append(alsoPushing, s.read.Source)
		}
	}
	c.merger.Add(&rest)
	own := c.merger.Take()
	own.Origin, own.Via = c.source(d), rest.Via
	own.Via[own.Origin] = 0
	c.own = rollup{own, now, next, d.Own, alsoPushing}
	return &c.own
}
