// Package aggregate adds up the figures of many instances, by cluster.
//
// An [Aggregator] is given a [Source] for each instance, and knows nothing of where the figures come
// from: it opens no connection or file, and runs no goroutine.
//
//	clusters := aggregate.New()
//	shop := clusters.Update("shop", map[string]aggregate.Source{"shop-1": source}, nil)
//	rollup := shop.Snapshot()
//
// A rollup is worked out from the sources' latest snapshots when somebody asks, so nothing drifts
// and an aggregator that nobody watches costs nothing. It covers the instances that are up, each
// once however many sources bring it, and counts the others as missing.
//
// Locks are taken in the order aggregator, cluster, source.
//
// The package is there for turbine and dashboard, and may change in any release.
package aggregate

import (
	"cmp"
	"crypto/rand"
	"maps"
	"slices"
	"sync"

	"github.com/fusebox/fusebox/internal/notify"
	"github.com/fusebox/fusebox/metrics"
)

// Aggregator holds the clusters. It is safe for concurrent use.
type Aggregator struct {
	id string
	// permanent is the clusters that exist even while they have no instance.
	permanent    []string
	localChanged notify.Signal

	// mu guards what follows.
	mu       sync.RWMutex
	clusters map[string]*Cluster
	remote   *Remote // nil while the aggregator works alone
}

// New returns an aggregator in which the named clusters exist even while they have no instance.
func New(permanent ...string) *Aggregator {
	a := &Aggregator{id: rand.Text(), permanent: permanent, clusters: map[string]*Cluster{}}
	for _, name := range permanent {
		a.ensureCluster(name)
	}
	return a
}

// Update adds some instances to a cluster and removes others, by id, in one step. A cluster begins
// with its first instance and ends with its last. The sources tell the cluster that is returned of
// their changes, through [Cluster.Notify].
func (a *Aggregator) Update(cluster string, add map[string]Source, remove []string) *Cluster {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.ensureCluster(cluster)
	c.update(add, remove)
	a.dropIfUnused(c)
	return c
}

// ensureCluster needs a.mu.
func (a *Aggregator) ensureCluster(name string) *Cluster {
	if a.clusters[name] == nil {
		a.clusters[name] = newCluster(a, name)
	}
	return a.clusters[name]
}

// dropIfUnused needs a.mu.
func (a *Aggregator) dropIfUnused(c *Cluster) {
	if !a.remote.hasCluster(c.name) && !c.HasSources() && !slices.Contains(a.permanent, c.name) {
		c.end()
		delete(a.clusters, c.name)
	}
}

// Cluster returns a cluster, or nil if there is none by that name.
func (a *Aggregator) Cluster(name string) *Cluster {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return a.clusters[name]
}

// Clusters returns the clusters, sorted by name.
func (a *Aggregator) Clusters() []*Cluster {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return slices.SortedFunc(maps.Values(a.clusters), func(a, b *Cluster) int { return cmp.Compare(a.name, b.name) })
}

// Rollups returns each cluster's rollup, by name.
func (a *Aggregator) Rollups() map[string]*metrics.Snapshot {
	rollups := map[string]*metrics.Snapshot{}
	for _, cluster := range a.Clusters() {
		rollups[cluster.name] = cluster.Snapshot()
	}
	return rollups
}

// LocalChanged is [Cluster.Changed] for the aggregator's own sources, in any cluster.
func (a *Aggregator) LocalChanged() <-chan struct{} { return a.localChanged.Next() }
