package source

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/cmd/internal/discovery"
	"github.com/fusebox/fusebox/internal/push"
	"github.com/fusebox/fusebox/internal/wire"
)

var errManagerClosed = errors.New("this turbine is stopping")

// Manager runs a source for each instance, and keeps an aggregator's clusters in step with them.
// It is safe for concurrent use.
type Manager struct {
	aggregator *aggregate.Aggregator
	options    *Options
	ctx        context.Context
	stop       context.CancelFunc
	goroutines sync.WaitGroup

	// mu guards what follows. It is taken before the aggregator's lock.
	mu      sync.RWMutex
	streams map[key]*runner[*streamSource]
	pushers map[key]*runner[*pushSource]
	// running also has the sources that have been removed and have not stopped yet.
	running map[Source]bool
	// These are the counts of the sources that have stopped.
	pastEvents, pastBroken int64
}

type key struct{ cluster, id string }

// runner is a source, and its place in the aggregator.
type runner[S Source] struct {
	source  S
	cluster *aggregate.Cluster
	stop    context.CancelFunc
}

func (r *runner[S]) notify() { r.cluster.Notify() }

// NewManager returns a manager with no sources. Close it when done.
func NewManager(aggregator *aggregate.Aggregator, options Options) *Manager {
	ctx, stop := context.WithCancel(context.Background())
	return &Manager{
		aggregator: aggregator, options: options.withDefaults(), ctx: ctx, stop: stop,
		streams: map[key]*runner[*streamSource]{}, pushers: map[key]*runner[*pushSource]{}, running: map[Source]bool{},
	}
}

// Close stops every source, and returns when that is done.
func (m *Manager) Close() {
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.goroutines.Wait()
}

// start needs m.mu. It runs a source that has been added to its cluster, and when that has stopped,
// takes m.mu again and calls ended.
func (m *Manager) start(source Source, ended func()) (stop context.CancelFunc) {
	ctx, stop := context.WithCancel(m.ctx)
	m.running[source] = true
	m.goroutines.Go(func() {
		defer stop()
		source.Run(ctx)
		m.mu.Lock()
		defer m.mu.Unlock()
		last := source.Status()
		m.pastEvents += last.Events
		m.pastBroken += last.Broken
		delete(m.running, source)
		ended()
	})
	return stop
}

// stopAllBut stops and deletes the runners that are not to be kept, and returns their ids by cluster.
func stopAllBut[S Source](runners map[key]*runner[S], keep func(key) bool) map[string][]string {
	gone := map[string][]string{}
	for k, r := range runners {
		if !keep(k) {
			gone[k.cluster] = append(gone[k.cluster], k.id)
			r.stop()
			delete(runners, k)
		}
	}
	return gone
}

// SetTargets follows the targets of a list, and no others. Those that stay keep their connections.
func (m *Manager) SetTargets(list discovery.List) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return
	}
	gone := stopAllBut(m.streams, func(k key) bool {
		_, listed := list[k.cluster][k.id]
		return listed
	})
	for cluster, targets := range list {
		m.updateCluster(cluster, targets, gone[cluster])
		delete(gone, cluster)
	}
	for cluster, ids := range gone {
		m.updateCluster(cluster, nil, ids)
	}
}

// updateCluster adds and removes in one step, so that a cluster whose targets are all replaced lives on. It needs m.mu.
func (m *Manager) updateCluster(name string, targets map[string]discovery.Target, gone []string) {
	added := map[string]aggregate.Source{}
	for id, target := range targets {
		if r := m.streams[key{name, id}]; r != nil {
			r.source.setTarget(target)
			continue
		}
		r := new(runner[*streamSource])
		r.source = newStreamSource(id, target, m.options, r.notify)
		m.streams[key{name, id}], added[id] = r, r.source
	}
	if len(added) == 0 && len(gone) == 0 {
		return
	}
	cluster := m.aggregator.Update(name, added, gone)
	for id := range added {
		r := m.streams[key{name, id}]
		r.cluster = cluster
		r.stop = m.start(r.source, func() {})
	}
}

// Push takes a report from an instance that sends its own. The first one adds the instance.
func (m *Manager) Push(report push.Report) error {
	limits := m.options.Limits
	if err := cmp.Or(limits.CheckName([]byte(report.Instance)), limits.CheckName([]byte(report.Cluster))); err != nil {
		return err
	}
	if report.Instance == "" {
		return errors.New("name the instance")
	}
	k := key{report.Cluster, report.InstanceID()}
	m.mu.RLock()
	r := m.pushers[k]
	m.mu.RUnlock()
	if r == nil {
		var err error
		r, err = m.addPusher(k)
		if err != nil {
			return err
		}
	}
	return r.source.take(report)
}

func (m *Manager) addPusher(k key) (*runner[*pushSource], error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.pushers[k] != nil:
		return m.pushers[k], nil // Another report of the same instance got here first.
	case m.ctx.Err() != nil:
		return nil, errManagerClosed
	case len(m.pushers) >= m.options.MaxPushers:
		return nil, &wire.LimitError{What: "too many instances push", Key: "instances", Limit: m.options.MaxPushers}
	}
	r := new(runner[*pushSource])
	r.source = newPushSource(k.id, m.options, r.notify)
	r.cluster = m.aggregator.Update(k.cluster, map[string]aggregate.Source{k.id: r.source}, nil)
	r.stop = m.start(r.source, func() {
		if m.pushers[k] == r {
			delete(m.pushers, k)
			m.aggregator.Update(k.cluster, nil, []string{k.id})
		}
	})
	m.pushers[k] = r
	return r, nil
}

// KeepPushers forgets the instances that push and whose ids are not in a set.
func (m *Manager) KeepPushers(ids aggregate.IDSet) {
	m.mu.Lock()
	defer m.mu.Unlock()
	gone := stopAllBut(m.pushers, func(k key) bool { return ids.Has(k.id) })
	// One update for each cluster, or readers would make a new rollup after each instance.
	for cluster, ids := range gone {
		m.aggregator.Update(cluster, nil, ids)
	}
}

// Events returns how many events all sources have ever read, and how many they have skipped as broken.
func (m *Manager) Events() (read, broken int64) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	read, broken = m.pastEvents, m.pastBroken
	for source := range m.running {
		status := source.Status()
		read += status.Events
		broken += status.Broken
	}
	return read, broken
}
