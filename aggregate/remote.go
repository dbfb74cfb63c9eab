package aggregate

import (
	"maps"
	"slices"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// Remote is the part of the clusters that other aggregators count. Whoever gives it to
// [Aggregator.SetRemote] decides how the instances are divided, and sees to it that no instance is
// both local and in one of the rollups, or in two of them.
type Remote struct {
	// Origin is the same for all the aggregators, so that a reader of several counts one. An origin
	// that ends in a slash is not known in full yet, and equals any that it is the start of.
	Origin string
	// LocalIDs is the ids that this aggregator counts. A source with any other id is ignored.
	LocalIDs IDSet
	// Clusters exist here even if none of their instances is local.
	Clusters map[string]RemoteCluster
	// Primaries is the others' [LocalRollup.Primaries].
	Primaries map[string]bool
	// PrimaryDelay is how long news of a primary source takes to get here. An instance that may have a
	// duplicate is not counted before that.
	PrimaryDelay time.Duration
	// Gap says why the rollups cannot be known to be whole, or is empty.
	Gap string
}

// IDSet is a set of instances' ids. Two sets are compared with ==, so its type must allow that.
type IDSet interface{ Has(id string) bool }

// RemoteCluster is what others have of one cluster.
type RemoteCluster struct {
	Rollups []*metrics.Snapshot
	// MissingHosts is the instances that no aggregator has.
	MissingHosts int64
}

// SetRemote makes the rollups include what other aggregators count. Call it again whenever any of
// that changes, with a new value.
func (a *Aggregator) SetRemote(remote *Remote) {
	a.mu.Lock()
	defer a.mu.Unlock()
	localChanged := a.remote == nil || a.remote.LocalIDs != remote.LocalIDs || !maps.Equal(a.remote.Primaries, remote.Primaries)
	a.remote = remote
	for name := range remote.Clusters {
		a.ensureCluster(name)
	}
	for _, c := range a.clusters {
		c.setRemote(remote, localChanged)
		a.dropIfUnused(c)
	}
	if localChanged {
		a.localChanged.Raise()
	}
}

func (c *Cluster) setRemote(remote *Remote, localChanged bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	earlier := c.remote
	c.remote = remote
	switch {
	case localChanged:
		c.Notify()
	case earlier.Gap != remote.Gap || !sameState(earlier.Clusters[c.name], remote.Clusters[c.name]):
		c.changed.Raise()
	}
}

// sameState reports whether the change from a to b can wait for a reader's next frame.
func sameState(a, b RemoteCluster) bool {
	sameCircuits := func(a, b *metrics.Snapshot) bool { return a == b || metrics.SameCircuits(a, b) }
	return a.MissingHosts == b.MissingHosts && slices.EqualFunc(a.Rollups, b.Rollups, sameCircuits)
}

// Gap returns the last [Remote.Gap].
func (a *Aggregator) Gap() string {
	a.mu.RLock()
	defer a.mu.RUnlock()
	if a.remote == nil {
		return ""
	}
	return a.remote.Gap
}

// These take nil for an aggregator that works alone.

func (r *Remote) isLocal(id string) bool { return r == nil || r.LocalIDs.Has(id) }

func (r *Remote) hasPrimary(origin string) bool { return r != nil && r.Primaries[origin] }

func (r *Remote) hasCluster(name string) bool {
	if r == nil {
		return false
	}
	_, has := r.Clusters[name]
	return has
}
