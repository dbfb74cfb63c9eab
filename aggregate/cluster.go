package aggregate

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fusebox/fusebox/discovery"
	"github.com/fusebox/fusebox/metrics"
)

// rollupLife is how long one rollup serves everybody who asks, unless a circuit changes.
const rollupLife = 100 * time.Millisecond

// Cluster is the instances whose figures are added together. It is a stream.Source.
type Cluster struct {
	aggregator *Aggregator
	name       string
	ctx        context.Context
	stop       context.CancelFunc
	changed    metrics.Signal

	// mu guards what follows, and is held during a rollup so that others wait for its result.
	mu sync.Mutex
	// instances is sorted by id. It is replaced, never changed.
	instances []*instance
	merger    metrics.Merger
	rollup    *metrics.Snapshot
	rolledAt  time.Time
	outdated  <-chan struct{}
}

func newCluster(a *Aggregator, name string) *Cluster {
	ctx, stop := context.WithCancel(a.ctx)
	return &Cluster{aggregator: a, name: name, ctx: ctx, stop: stop}
}

// Name returns the cluster's name.
func (c *Cluster) Name() string { return c.name }

// Context ends when the cluster loses its last target, or the aggregator is closed.
func (c *Cluster) Context() context.Context { return c.ctx }

// Changed returns a channel that is closed when a circuit next opens or closes, or an
// instance disconnects.
func (c *Cluster) Changed() <-chan struct{} { return c.changed.Next() }

// Snapshot returns the rollup. Callers share it and must not change it.
func (c *Cluster) Snapshot() *metrics.Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, next := time.Now(), c.changed.Next()
	if next == c.outdated && now.Sub(c.rolledAt) < rollupLife {
		return c.rollup
	}
	var missing int64
	for _, in := range c.instances {
		if feed := in.feedIfUp(now); feed != nil {
			feed.AddTo(&c.merger)
		} else {
			missing++
		}
	}
	c.rollup, c.rolledAt, c.outdated = c.merger.Take(), now, next
	c.rollup.Source = c.aggregator.id
	c.rollup.MissingHosts += missing
	return c.rollup
}

// Instances returns the status of each target, sorted by id.
func (c *Cluster) Instances() []InstanceStatus {
	c.mu.Lock()
	instances := c.instances
	c.mu.Unlock()
	now := time.Now()
	statuses := make([]InstanceStatus, len(instances))
	for i, in := range instances {
		statuses[i] = in.status(now)
	}
	return statuses
}

func (c *Cluster) setTargets(targets map[string]discovery.Target) {
	c.mu.Lock()
	defer c.mu.Unlock()
	staying := map[string]*instance{}
	for _, in := range c.instances {
		if _, wanted := targets[in.id]; wanted {
			staying[in.id] = in
		} else {
			in.stop()
		}
	}
	if len(staying) == len(c.instances) && len(staying) == len(targets) {
		return
	}
	c.instances = make([]*instance, 0, len(targets))
	for _, id := range slices.Sorted(maps.Keys(targets)) {
		in := staying[id]
		if in == nil {
			in = startInstance(c, targets[id])
		}
		c.instances = append(c.instances, in)
	}
	c.changed.Raise()
}
