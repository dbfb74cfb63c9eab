package aggregate

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/fusebox/fusebox/discovery"
	"github.com/fusebox/fusebox/stream"
)

const (
	// redialAfter gives up on a silent connection, which may have died without a word.
	redialAfter = 15 * time.Second

	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 4 * time.Second
	// steadyAfter is how long a connection must last before the backoff starts anew.
	steadyAfter = 5 * time.Second
)

// instance keeps one target connected.
type instance struct {
	id, url string
	cluster *Cluster
	log     *slog.Logger
	stop    context.CancelFunc

	mu sync.Mutex
	// feed belongs to the connection that is open or being opened, if there is one.
	feed     *stream.Feed
	dialedAt time.Time
	// ended is why the last connection ended, and earlier what all those before have read.
	ended   error
	earlier stream.Status
	// logged is the problem that was logged last, so that retries do not repeat it.
	logged string
}

func startInstance(c *Cluster, target discovery.Target) *instance {
	ctx, stop := context.WithCancel(c.ctx)
	in := &instance{id: target.ID(), url: target.URL.String(), cluster: c, stop: stop}
	in.log = c.aggregator.log.With("cluster", c.name, "instance", in.id)
	c.aggregator.followers.Go(func() { in.follow(ctx) })
	return in
}

func (in *instance) follow(ctx context.Context) {
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		start := time.Now()
		in.connect(ctx)
		if time.Since(start) > steadyAfter {
			backoff = firstBackoff
		}
		if !sleep(ctx, backoff/2+rand.N(backoff/2)) {
			return
		}
	}
}

// connect returns when the connection has ended.
func (in *instance) connect(ctx context.Context) {
	feed := stream.NewFeed(in.id, in.cluster.changed.Raise)
	in.mu.Lock()
	in.feed, in.dialedAt = feed, time.Now()
	in.mu.Unlock()

	connection, hangUp := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { in.watch(connection, hangUp, feed) })
	err := feed.Follow(connection, in.cluster.aggregator.client, in.url)
	read := feed.Status()
	switch {
	case connection.Err() != nil:
		err = context.Cause(connection)
	case err == nil && read.LastHeard.IsZero():
		err = errNotAStream
	case err == nil:
		err = errClosed
	}
	hangUp(nil)
	watcher.Wait()

	in.mu.Lock()
	in.feed, in.ended, in.earlier = nil, err, addStatus(in.earlier, read)
	in.earlier.Series = 0
	in.mu.Unlock()
	if !read.LastHeard.IsZero() {
		in.cluster.changed.Raise()
	}
	if ctx.Err() == nil {
		in.logProblem(explain(err))
	}
}

// watch hangs up on a connection that stays silent, and logs one that has come back.
func (in *instance) watch(connection context.Context, hangUp context.CancelCauseFunc, feed *stream.Feed) {
	dialedAt := time.Now()
	for wait := time.Second; sleep(connection, wait); {
		read := feed.Status()
		silence, reason := silenceOf(read, dialedAt, time.Now())
		if silence >= redialAfter {
			hangUp(reason)
		} else if silence < staleAfter && !read.LastHeard.IsZero() {
			in.logProblem("")
		}
		wait = redialAfter - silence
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}

func (in *instance) logProblem(problem string) {
	in.mu.Lock()
	same := problem == in.logged
	in.logged = problem
	in.mu.Unlock()
	switch {
	case same:
	case problem == "":
		in.log.Info("instance is up again")
	default:
		in.log.Warn("instance is not reporting", "reason", problem)
	}
}
