package aggregate

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fusebox/fusebox/discovery"
	"github.com/fusebox/fusebox/internal/notify"
	"github.com/fusebox/fusebox/internal/slots"
	"github.com/fusebox/fusebox/metrics"
)

// Cluster is the instances whose figures are added together. It is a stream.Source.
type Cluster struct {
	aggregator *Aggregator
	name       string
	ctx        context.Context
	stop       context.CancelFunc
	// changed covers the whole fleet, and ownChanged the instances that this aggregator has itself.
	changed, ownChanged notify.Signal
	// pushers finds an instance that pushes, without waiting for a rollup to end.
	pushers sync.Map

	// mu guards what follows, and is held during a rollup so that others wait for its result.
	mu        sync.Mutex
	instances map[string]*instance
	// sorted is the instances by id, or nil if they have changed.
	sorted []*instance
	// listed is the slot of each target, whoever follows it.
	listed     []int
	merger     metrics.Merger
	own, whole rollup
}

func newCluster(a *Aggregator, name string) *Cluster {
	ctx, stop := context.WithCancel(a.ctx)
	return &Cluster{aggregator: a, name: name, ctx: ctx, stop: stop, instances: map[string]*instance{}}
}

// Name returns the cluster's name.
func (c *Cluster) Name() string { return c.name }

// Context ends when the cluster loses its last target, or the aggregator is closed.
func (c *Cluster) Context() context.Context { return c.ctx }

// Changed returns a channel that is closed when a circuit next opens or closes, or an
// instance disconnects.
func (c *Cluster) Changed() <-chan struct{} { return c.changed.Next() }

func (c *Cluster) raise() {
	c.ownChanged.Raise()
	c.changed.Raise()
	c.aggregator.ownChanged.Raise()
}

func (c *Cluster) isEmpty() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.listed) == 0 && len(c.instances) == 0
}

func (c *Cluster) inOrder() []*instance {
	if c.sorted == nil {
		c.sorted = slices.SortedFunc(maps.Values(c.instances), func(a, b *instance) int { return cmp.Compare(a.id, b.id) })
	}
	return c.sorted
}

func (c *Cluster) currentCensus() []standing {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.census(c.aggregator.division.Load(), time.Now())
}

// Instances returns the status of each instance that this aggregator has itself, sorted by id.
func (c *Cluster) Instances() []InstanceStatus {
	census := c.currentCensus()
	statuses := make([]InstanceStatus, len(census))
	for i := range census {
		statuses[i] = census[i].status()
	}
	return statuses
}

// HostSeries is one instance's part in a series.
type HostSeries struct {
	ID     string
	Series metrics.Series
}

// Hosts returns a series as each counted instance has it. For a turbine that can be asked about
// its own hosts, it returns the target instead.
func (c *Cluster) Hosts(key metrics.Key) (hosts []HostSeries, turbines []discovery.Target) {
	for _, s := range c.currentCensus() {
		if !s.counted {
			continue
		}
		if target := s.in.target.Load(); target.Turbine != nil {
			turbines = append(turbines, *target)
		} else if series, found := s.feed.Series(key); found {
			hosts = append(hosts, HostSeries{s.in.id, series})
		}
	}
	return hosts, turbines
}

func (c *Cluster) setTargets(targets map[string]listedTarget, own *slots.Set) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, in := range c.instances {
		if _, listed := targets[id]; !own.Has(in.slot) || (!listed && !in.pushes) {
			c.remove(in)
		}
	}
	c.listed = c.listed[:0]
	for id, target := range targets {
		c.listed = append(c.listed, target.slot)
		if in := c.instances[id]; in != nil {
			in.target.Store(&target.Target) // Its credentials may be new.
		} else if own.Has(target.slot) {
			c.add(startInstance(c, target))
		}
	}
}

func (c *Cluster) add(in *instance) {
	c.instances[in.id], c.sorted = in, nil
	c.raise()
}

// remove needs the aggregator's lock as well as the cluster's.
func (c *Cluster) remove(in *instance) {
	in.stop()
	delete(c.instances, in.id)
	c.sorted = nil
	c.raise()
}
