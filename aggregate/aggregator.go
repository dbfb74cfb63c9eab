// Package aggregate follows many streams, keeps the latest snapshot of each, and rolls them
// up by cluster.
//
// A rollup is worked out from those snapshots when somebody asks, so nothing drifts and an
// aggregator that nobody watches only reads. It covers the instances that are up: one whose
// connection has closed, or has been silent for 10 s, is left out and counted as missing.
package aggregate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fusebox/fusebox/discovery"
	"github.com/fusebox/fusebox/internal/credentials"
	"github.com/fusebox/fusebox/internal/notify"
	"github.com/fusebox/fusebox/internal/slots"
	"github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

// Options is how an aggregator works. Each zero field has a default.
type Options struct {
	// Client reaches the targets that have none of their own.
	Client *http.Client
	// Log hears of instances and providers that fail. By default nothing is logged.
	Log    *slog.Logger
	Limits *stream.Limits
	// MaxInstances bounds the targets of one provider, and the instances that push.
	MaxInstances int
	// StaleAfter is how long an instance may be silent and still count.
	StaleAfter time.Duration
	// Clusters exist even while they have no instance.
	Clusters []string
}

// The defaults of [Options].
const (
	// DefaultStaleAfter is twice the interval of the slowest emitter, Envoy.
	DefaultStaleAfter   = 10 * time.Second
	DefaultMaxInstances = 200_000
)

// Aggregator follows the targets of any number of providers. It is safe for concurrent use.
type Aggregator struct {
	options   Options
	id        string
	ctx       context.Context
	stop      context.CancelFunc
	followers sync.WaitGroup
	division  atomic.Pointer[division]
	// ownChanged is raised for a change in any instance that this aggregator has itself.
	ownChanged notify.Signal
	// These count for all time, so that they do not drop when an instance goes.
	events, broken atomic.Int64

	// mu is taken before a cluster's lock.
	mu        sync.RWMutex
	providers map[string]*provider
	clusters  map[string]*Cluster
	listing   uint64
	pushers   int
}

type provider struct {
	targets []listedTarget
	problem string
}

type listedTarget struct {
	discovery.Target
	id   string
	slot int
}

// ProviderStatus is how a source of targets is faring.
type ProviderStatus struct {
	Name    string
	Targets int
	// Problem is why its last answer was an error, or empty.
	Problem string
}

// New returns an aggregator with no targets. Close it when done.
func New(options Options) *Aggregator {
	options.Client = cmp.Or(options.Client, credentials.Anonymous())
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	options.Limits = cmp.Or(options.Limits, stream.DefaultLimits())
	options.StaleAfter = cmp.Or(options.StaleAfter, DefaultStaleAfter)
	options.MaxInstances = cmp.Or(options.MaxInstances, DefaultMaxInstances)
	a := &Aggregator{options: options, id: rand.Text(), providers: map[string]*provider{}, clusters: map[string]*Cluster{}}
	a.ctx, a.stop = context.WithCancel(context.Background())
	a.division.Store(&division{Division: Division{Fleet: a.id, Own: slots.All}, covered: slots.All})
	a.reconcile()
	return a
}

// Close disconnects from every target, and returns when that is done.
func (a *Aggregator) Close() {
	a.mu.Lock()
	a.stop()
	a.mu.Unlock()
	a.followers.Wait()
}

// Update replaces the targets of one provider. Those that stay keep their connections, and
// one that is listed twice in a cluster counts once. With an error, the last list stands,
// unless the error is a [discovery.SkippedError].
func (a *Aggregator) Update(name string, targets []discovery.Target, err error) {
	if len(targets) > a.options.MaxInstances {
		err = &stream.LimitError{What: "it lists too many targets", Key: "instances", Limit: a.options.MaxInstances}
	}
	listed := make([]listedTarget, len(targets))
	for i, target := range targets {
		id := target.ID()
		listed[i] = listedTarget{target, id, slots.Of(id)}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	p := a.providers[name]
	if p == nil {
		p = &provider{}
		a.providers[name] = p
	}
	problem := Explain(err)
	if problem != "" && problem != p.problem {
		a.options.Log.Warn("cannot list targets", "provider", name, "reason", problem)
	}
	p.problem = problem
	if _, usable := errors.AsType[*discovery.SkippedError](err); err == nil || usable {
		p.targets = listed
		a.reconcile()
	}
}

// reconcile makes the clusters and connections match the lists and the division. It needs a.mu.
func (a *Aggregator) reconcile() {
	if a.ctx.Err() != nil {
		return
	}
	listed := map[string]map[string]listedTarget{}
	a.listing = 0
	// In a fixed order, so that the same provider wins each time two list one target.
	for _, name := range slices.Sorted(maps.Keys(a.providers)) {
		for _, target := range a.providers[name].targets {
			if listed[target.Cluster] == nil {
				listed[target.Cluster] = map[string]listedTarget{}
			}
			if _, again := listed[target.Cluster][target.id]; !again {
				listed[target.Cluster][target.id] = target
				a.listing += xxhash.Sum64String(target.Cluster + "=" + target.id)
			}
		}
	}
	for name := range listed {
		a.ensureCluster(name)
	}
	for name, cluster := range a.clusters {
		cluster.setTargets(listed[name], &a.division.Load().Own)
	}
	a.tidyClusters()
}

// tidyClusters keeps just the clusters that have a reason to exist. It needs a.mu.
func (a *Aggregator) tidyClusters() {
	wanted := map[string]bool{}
	for _, name := range a.options.Clusters {
		wanted[name] = true
	}
	for _, share := range a.division.Load().Others {
		for name := range share.Clusters {
			wanted[name] = true
		}
	}
	for name := range wanted {
		a.ensureCluster(name)
	}
	for name, cluster := range a.clusters {
		if !wanted[name] && cluster.isEmpty() {
			cluster.stop()
			delete(a.clusters, name)
		}
	}
}

func (a *Aggregator) ensureCluster(name string) *Cluster {
	if a.clusters[name] == nil {
		a.clusters[name] = newCluster(a, name)
	}
	return a.clusters[name]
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

// Providers returns the status of each provider, sorted by name.
func (a *Aggregator) Providers() []ProviderStatus {
	a.mu.RLock()
	defer a.mu.RUnlock()
	var statuses []ProviderStatus
	for _, name := range slices.Sorted(maps.Keys(a.providers)) {
		statuses = append(statuses, ProviderStatus{name, len(a.providers[name].targets), a.providers[name].problem})
	}
	return statuses
}

// Events returns how many events have been read, and how many skipped as broken, as of each
// instance's last status.
func (a *Aggregator) Events() (read, broken int64) { return a.events.Load(), a.broken.Load() }
