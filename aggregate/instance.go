package aggregate

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/discovery"
	"github.com/fusebox/fusebox/internal/wait"
	"github.com/fusebox/fusebox/stream"
)

const (
	// firstWordLimit gives up on a connection that has brought nothing at all. It allows for Envoy's 5 s.
	firstWordLimit = 7 * time.Second
	// redialAfter is how long past stale a silent connection, which may have died without a word, is kept.
	redialAfter = 2500 * time.Millisecond

	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 4 * time.Second
	// steadyAfter is how long a connection must last before the backoff starts anew.
	steadyAfter = 5 * time.Second
	// probation is how long a source that passed a limit must behave before it counts again.
	probation = 3 * time.Second
)

// instance is a target that is kept connected, or a service that pushes.
type instance struct {
	id      string
	slot    int
	pushes  bool
	target  atomic.Pointer[discovery.Target]
	cluster *Cluster
	stop    func()

	// pushing puts pushes in order, and guards expiry, which is nil once the instance has gone.
	pushing sync.Mutex
	expiry  *time.Timer

	mu sync.Mutex
	// feed belongs to the connection that is open or being opened, if there is one.
	feed     *stream.Feed
	dialedAt time.Time
	// ended is why the last connection ended, and earlier what all those before have read.
	ended                        error
	earlier                      stream.Status
	talliedEvents, talliedBroken int64
	// logged is the problem that was logged last, so that retries do not repeat it.
	logged string
}

func startInstance(c *Cluster, target listedTarget) *instance {
	ctx, stop := context.WithCancel(c.ctx)
	in := &instance{id: target.id, slot: target.slot, cluster: c, stop: stop, dialedAt: time.Now()}
	in.target.Store(&target.Target)
	c.aggregator.followers.Go(func() { in.follow(ctx) })
	return in
}

func (in *instance) follow(ctx context.Context) {
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		start := time.Now()
		ended := in.connect(ctx)
		if _, refused := errors.AsType[*stream.LimitError](ended); refused {
			backoff = maxBackoff // Each try costs as much as the limit allows.
		} else if time.Since(start) > steadyAfter {
			backoff = firstBackoff
		}
		if !wait.For(ctx, backoff/2+rand.N(backoff/2)) {
			return
		}
	}
}

// connect returns why the connection has ended.
func (in *instance) connect(ctx context.Context) error {
	options, target := &in.cluster.aggregator.options, in.target.Load()
	feed := stream.NewFeed(in.id, in.cluster.raise, options.Limits)
	defer feed.Release()
	in.mu.Lock()
	in.feed, in.dialedAt = feed, time.Now()
	in.mu.Unlock()

	connection, hangUp := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { in.watch(connection, hangUp, feed) })
	err := feed.Follow(connection, cmp.Or(target.Client, options.Client), target.URL.String())
	read := feed.Status()
	err = whyEnded(connection, err, read)
	hangUp(nil)
	watcher.Wait()

	in.mu.Lock()
	in.tally(read)
	in.feed, in.ended, in.earlier, in.talliedEvents, in.talliedBroken = nil, err, addStatus(in.earlier, read), 0, 0
	in.mu.Unlock()
	if !read.LastHeard.IsZero() {
		in.cluster.raise()
	}
	if ctx.Err() == nil {
		in.logProblem(target.Redact(Explain(err)))
	}
	return err
}

func whyEnded(connection context.Context, err error, read stream.Status) error {
	switch {
	case connection.Err() != nil:
		return context.Cause(connection)
	case err == nil && read.LastHeard.IsZero():
		return errNotAStream
	case err == nil:
		return errClosed
	}
	return err
}

// watch hangs up on a connection that stays silent, and logs one that has come back.
func (in *instance) watch(connection context.Context, hangUp context.CancelCauseFunc, feed *stream.Feed) {
	staleAfter, dialedAt := in.cluster.aggregator.options.StaleAfter, time.Now()
	for pause := probation; wait.For(connection, pause); {
		last, limit, reason := feed.Status().LastHeard, staleAfter+redialAfter, errSilent
		if last.IsZero() {
			last, limit, reason = dialedAt, firstWordLimit+max(0, staleAfter-DefaultStaleAfter), errNeverSpoke
		} else if time.Since(last) < staleAfter {
			in.logProblem("")
		}
		pause = limit - time.Since(last)
		if pause <= 0 {
			hangUp(reason)
		}
	}
}

func (in *instance) logProblem(problem string) {
	in.mu.Lock()
	same := problem == in.logged
	in.logged = problem
	in.mu.Unlock()
	log := in.cluster.aggregator.options.Log
	switch {
	case same:
	case problem == "":
		log.Info("instance is up again", "cluster", in.cluster.name, "instance", in.id)
	default:
		log.Warn("instance is not reporting", "cluster", in.cluster.name, "instance", in.id, "reason", problem)
	}
}
