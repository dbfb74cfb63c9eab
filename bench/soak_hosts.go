package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/internal/wait"
	"github.com/fusebox/fusebox/stream"
	"github.com/fusebox/fusebox/stream/natspush"
)

const (
	// The hosts of exactCluster say goodbye, and not during an outage, so none of their calls may be missed.
	exactCluster = "default"
	// Those of lossyCluster crash, or leave when there may be no turbine to hear them. That takes calls with
	// them, which must leave a gap.
	lossyCluster = "lossy"

	soakCommands = 50
	// shortestLife lets a host be discovered that starts just before the end.
	shortestLife = 5 * time.Second
	// unlistedAfter is how long service discovery takes to notice a crash.
	unlistedAfter = 2 * time.Second
	noTargets     = "#\n"
)

// hostKind is some hosts, each of which is replaced about once a minute.
type hostKind struct {
	name, cluster string
	atOnce        int
	// join makes a registry known to the turbines, and returns the host's id and how it leaves.
	join    func(reg *breaker.Registry, cluster, name string) (id string, leave func(context.Context) error)
	started atomic.Int64
}

// soakHosts is real registries, and a count of their calls that owes nothing to their own.
type soakHosts struct {
	kinds       []*hostKind
	made        *callLog
	started     atomic.Int64
	outage      *sync.RWMutex
	targetsFile string

	// mu guards what follows, and the targets file.
	mu     sync.Mutex
	listed map[string]bool
	err    error
}

func newSoakHosts(d *deployment) *soakHosts {
	h := &soakHosts{made: newCallLog(), outage: &d.outage, targetsFile: d.targetsFile, listed: map[string]bool{}}
	var turbineURLs []string
	for _, turbine := range d.turbines {
		turbineURLs = append(turbineURLs, turbine.URL())
	}
	overHTTP := pushing(stream.Push, turbineURLs...)
	overNATS := pushing(natspush.Start, d.natsURL())
	h.kinds = []*hostKind{
		{name: "streams", cluster: exactCluster, atOnce: 30, join: h.streaming},
		{name: "pushes over HTTP", cluster: exactCluster, atOnce: 10, join: overHTTP},
		{name: "pushes over NATS", cluster: exactCluster, atOnce: 10, join: overNATS},
		{name: "streams, and crashes", cluster: lossyCluster, atOnce: 2, join: h.crashing},
		{name: "streams", cluster: lossyCluster, atOnce: 2, join: h.streaming},
		{name: "pushes over HTTP", cluster: lossyCluster, atOnce: 2, join: overHTTP},
	}
	return h
}

// run replaces hosts until the end, and returns when the last has left.
func (h *soakHosts) run(ctx context.Context, end <-chan struct{}) error {
	var hosts sync.WaitGroup
	for _, kind := range h.kinds {
		for range kind.atOnce {
			hosts.Go(func() {
				for !isClosed(end) {
					h.live(ctx, kind, end)
				}
			})
		}
	}
	hosts.Wait()
	return h.err
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// live makes calls from a host's first moment to its last.
func (h *soakHosts) live(ctx context.Context, kind *hostKind, end <-chan struct{}) {
	kind.started.Add(1)
	reg, name := breaker.NewRegistry(), fmt.Sprint("Own", h.started.Add(1))
	id, leave := kind.join(reg, kind.cluster, name)
	// This command trips. It is the host's alone, so a difference in it tells whose calls were missed.
	own := commandKey{kind.cluster, name, id}
	began, life := time.Now(), 30*time.Second+rand.N(time.Minute)
	for wait.For(ctx, 50*time.Millisecond+rand.N(100*time.Millisecond)) {
		h.made.call(ctx, reg, commandKey{cluster: kind.cluster, name: "Get"}, failSometimes)
		h.made.call(ctx, reg, commandKey{cluster: kind.cluster, name: fmt.Sprint("Other", rand.IntN(soakCommands))}, doNothing)
		h.made.call(ctx, reg, own, fail)
		if age := time.Since(began); age < shortestLife || (age < life && !isClosed(end)) {
			continue
		}
		if kind.cluster == lossyCluster {
			break
		}
		if h.outage.TryRLock() {
			defer h.outage.RUnlock()
			break
		}
	}
	if err := leave(ctx); err != nil {
		fmt.Printf("%s  %s of %s could not say goodbye: %v\n", clockTime(time.Now()), id, kind.cluster, err)
	}
}

func failSometimes(ctx context.Context) (int, error) {
	if rand.IntN(20) == 0 {
		return fail(ctx)
	}
	return doNothing(ctx)
}

func pushing(start func(stream.Pushable, string, ...stream.PushOption) func() error, urls ...string) func(*breaker.Registry, string, string) (string, func(context.Context) error) {
	return func(reg *breaker.Registry, cluster, name string) (string, func(context.Context) error) {
		stop := start(reg, urls[rand.IntN(len(urls))], stream.InCluster(cluster), stream.AsInstance(name))
		return "push:" + name, func(context.Context) error { return stop() }
	}
}

func (h *soakHosts) streaming(reg *breaker.Registry, cluster, _ string) (string, func(context.Context) error) {
	server := httptest.NewServer(stream.Handler(reg))
	h.list(cluster, server.URL, true)
	return server.URL, func(ctx context.Context) error {
		h.list(cluster, server.URL, false)
		return server.Config.Shutdown(ctx)
	}
}

func (h *soakHosts) crashing(reg *breaker.Registry, cluster, _ string) (string, func(context.Context) error) {
	server := httptest.NewServer(stream.Handler(reg))
	h.list(cluster, server.URL, true)
	return server.URL, func(context.Context) error {
		defer h.list(cluster, server.URL, false)
		defer time.Sleep(unlistedAfter)
		return server.Config.Close()
	}
}

func (h *soakHosts) list(cluster, url string, isListed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if isListed {
		h.listed[cluster+"="+url] = true
	} else {
		delete(h.listed, cluster+"="+url)
	}
	text := noTargets + strings.Join(slices.Sorted(maps.Keys(h.listed)), "\n")
	h.err = cmp.Or(h.err, errors.Join(os.WriteFile(h.targetsFile+".new", []byte(text), 0o600), os.Rename(h.targetsFile+".new", h.targetsFile)))
}

func (h *soakHosts) report(r *report) error {
	r.row("A HOST THAT", "CLUSTER", "AT ONCE", "REPLACED", "GOAL", "")
	for _, kind := range h.kinds {
		replaced := int(kind.started.Load()) - kind.atOnce
		r.row(kind.name, kind.cluster, fmt.Sprint(kind.atOnce), fmt.Sprint(replaced), "1 or more", r.verdict(replaced > 0))
	}
	return r.print()
}
