// Package aggregate follows many streams, keeps the latest snapshot of each, and rolls them
// up by cluster.
//
// A rollup is worked out from those snapshots when somebody asks, so nothing drifts and an
// aggregator that nobody watches only reads. It covers the instances that are up: one whose
// connection has closed, or has been silent for 10 s, is left out and counted as missing.
package aggregate

import (
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/fusebox/fusebox/discovery"
)

// Aggregator follows the targets of any number of providers. It is safe for concurrent use.
type Aggregator struct {
	id        string
	client    *http.Client
	log       *slog.Logger
	ctx       context.Context
	stop      context.CancelFunc
	followers sync.WaitGroup

	// mu is taken before a cluster's lock.
	mu        sync.RWMutex
	providers map[string]*provider
	clusters  map[string]*Cluster
}

type provider struct {
	targets []discovery.Target
	problem string
}

// ProviderStatus is how a source of targets is faring.
type ProviderStatus struct {
	Name    string
	Targets int
	// Problem is why its last answer was an error, or empty.
	Problem string
}

// NewClient returns an HTTP client that suits streams. It uses no proxy, since one from the
// environment is usually meant for the internet and may hold events back.
func NewClient() *http.Client {
	const connectLimit = 5 * time.Second
	return &http.Client{Transport: &http.Transport{
		DialContext:         (&net.Dialer{Timeout: connectLimit}).DialContext,
		TLSHandshakeTimeout: connectLimit,
		DisableKeepAlives:   true,
		// One read can then take all that a typical instance sends at once.
		ReadBufferSize: 32 << 10,
	}}
}

// New returns an aggregator with no targets. Close it when done.
func New(client *http.Client, log *slog.Logger) *Aggregator {
	ctx, stop := context.WithCancel(context.Background())
	return &Aggregator{
		id: rand.Text(), client: client, log: log, ctx: ctx, stop: stop,
		providers: map[string]*provider{}, clusters: map[string]*Cluster{},
	}
}

// Close disconnects from every target, and returns when that is done.
func (a *Aggregator) Close() {
	a.mu.Lock()
	a.stop()
	a.mu.Unlock()
	a.followers.Wait()
}

// Update replaces the targets of one provider. Those that stay keep their connections, and
// one that is listed twice in a cluster counts once. With an error, the last list stands.
func (a *Aggregator) Update(name string, targets []discovery.Target, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ctx.Err() != nil {
		return
	}
	p := a.providers[name]
	if p == nil {
		p = &provider{}
		a.providers[name] = p
	}
	if err != nil {
		if problem := explain(err); problem != p.problem {
			p.problem = problem
			a.log.Warn("cannot list targets", "provider", name, "reason", problem)
		}
		return
	}
	p.targets, p.problem = targets, ""

	wanted := map[string]map[string]discovery.Target{}
	for _, p := range a.providers {
		for _, target := range p.targets {
			if wanted[target.Cluster] == nil {
				wanted[target.Cluster] = map[string]discovery.Target{}
			}
			wanted[target.Cluster][target.ID()] = target
		}
	}
	for name, cluster := range a.clusters {
		if wanted[name] == nil {
			cluster.stop()
			delete(a.clusters, name)
		}
	}
	for name, targets := range wanted {
		if a.clusters[name] == nil {
			a.clusters[name] = newCluster(a, name)
		}
		a.clusters[name].setTargets(targets)
	}
}

// Cluster returns a cluster, or nil if no target belongs to it.
func (a *Aggregator) Cluster(name string) *Cluster {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return a.clusters[name]
}

// ClusterNames returns the names of the clusters, sorted.
func (a *Aggregator) ClusterNames() []string {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return slices.Sorted(maps.Keys(a.clusters))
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
