package aggregate

import (
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fusebox/fusebox/metrics"
)

const (
	// rollupLife is how long one rollup serves everybody who asks, unless something changes.
	rollupLife = 100 * time.Millisecond
	// maxTiers lets the name of a turbine that has gone die out of a loop.
	maxTiers = 16
)

// LocalRollup covers the instances that an aggregator has itself. It is what others need for their [Remote].
type LocalRollup struct {
	Snapshot *metrics.Snapshot
	// Primaries is the origins of the services that are followed here and say that they also push.
	Primaries []string
}

type cachedRollup struct {
	LocalRollup
	madeAt time.Time
	// changed is the signal's channel from just before the rollup was made.
	changed <-chan struct{}
}

func (r *cachedRollup) isCurrent(now time.Time, changed <-chan struct{}) bool {
	return changed == r.changed && now.Sub(r.madeAt) < rollupLife
}

// Snapshot returns the rollup. Callers share it and must not change it.
func (c *Cluster) Snapshot() *metrics.Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.remote == nil {
		return c.localRollup().Snapshot
	}
	now, changed := time.Now(), c.changed.Next()
	if c.whole.isCurrent(now, changed) {
		return c.whole.Snapshot
	}
	local, others := c.localRollup().Snapshot, c.remote.Clusters[c.name]
	c.merger.Add(local)
	for _, rollup := range others.Rollups {
		c.merger.Add(rollup)
	}
	c.merger.Add(&metrics.Snapshot{MissingHosts: others.MissingHosts, Partial: c.remote.Gap != ""})
	whole := c.merger.Take()
	whole.Origin = local.Origin
	c.whole = cachedRollup{LocalRollup{Snapshot: whole}, now, changed}
	return whole
}

// LocalRollup returns the rollup without its remote part. Callers share it and must not change it.
func (c *Cluster) LocalRollup() LocalRollup {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.localRollup()
}

// localRollup needs c.mu.
func (c *Cluster) localRollup() LocalRollup {
	now, changed := time.Now(), c.localChanged.Next()
	if c.local.isCurrent(now, changed) {
		return c.local.LocalRollup
	}
	var rollup LocalRollup
	var missing metrics.Snapshot
	via := map[string]int64{}
	instances := c.instances(now)
	for i := range instances {
		in := &instances[i]
		// Even a source that is left out is named, or the two ends of a loop would keep taking
		// each other back.
		addVia(via, in.Via)
		if in.Counted {
			in.Figures.AddTo(&c.merger)
		} else if !in.duplicate {
			missing.MissingHosts += max(1, in.ExpectedHosts)
			missing.Partial = missing.Partial || in.ExpectedHosts > 1
		}
		if in.primary && in.AlsoPushes {
			rollup.Primaries = append(rollup.Primaries, in.Origin)
		}
	}
	c.merger.Add(&missing)
	rollup.Snapshot = c.merger.Take()
	rollup.Snapshot.Origin, rollup.Snapshot.Via = c.origin(), via
	via[rollup.Snapshot.Origin] = 0
	c.local = cachedRollup{rollup, now, changed}
	return rollup
}

// addVia takes in the rollups that feed a source, one tier further away. It leaves room for one more.
func addVia(via, ofSource map[string]int64) {
	for origin, tiers := range ofSource {
		nearest, known := via[origin]
		isNearer := known && tiers+1 < nearest
		isNew := !known && len(via) < metrics.MaxVia-1
		if tiers < maxTiers && (isNearer || isNew) {
			via[origin] = tiers + 1
		}
	}
}

// origin identifies the cluster's rollup, whichever turbine of a fleet serves it. It needs c.mu.
func (c *Cluster) origin() string {
	owner := c.aggregator.id
	if c.remote != nil {
		owner = c.remote.Origin
	}
	return strconv.FormatUint(xxhash.Sum64String(c.name), 16) + "@" + owner
}
