package source

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/cmd/internal/discovery"
	"github.com/fusebox/fusebox/cmd/internal/feed"
	"github.com/fusebox/fusebox/internal/wait"
)

const (
	// firstEventTimeout gives up on a connection that has brought nothing at all. It allows for Envoy's 5 s.
	firstEventTimeout = 7 * time.Second
	// redialAfter is how long past stale a silent connection, which may have died unnoticed, is kept.
	redialAfter = 2500 * time.Millisecond

	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 4 * time.Second
	// steadyAfter is how long a connection must last before the backoff starts anew.
	steadyAfter = 5 * time.Second
)

var (
	errClosed     = errors.New("the instance closed the stream")
	errNotAStream = errors.New("answered without any event; check that the URL is a Hystrix stream")
)

// streamSource keeps a connection to a target, and reads the events that come over it.
type streamSource struct {
	id       string
	options  *Options
	onChange func()

	// mu guards what follows. It is taken before the feed's lock.
	mu      sync.Mutex
	target  discovery.Target
	current progress
	// past is the status as the last connection ended.
	past aggregate.Status
	// logged is the problem that was logged last, so that retries do not repeat it.
	logged string
}

func newStreamSource(id string, target discovery.Target, options *Options, onChange func()) *streamSource {
	return &streamSource{id: id, options: options, onChange: onChange, target: target, current: progress{since: time.Now()}}
}

func (s *streamSource) Target() discovery.Target {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.target
}

// setTarget gives the next connection new credentials for the same address.
func (s *streamSource) setTarget(target discovery.Target) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.target = target
}

func (s *streamSource) Status() aggregate.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.current.status(s.options.StaleAfter)
	s.addPast(&status)
	status.ExpectedHosts = max(status.Hosts, s.past.ExpectedHosts)
	if status.Problem != nil {
		status.Problem = explainedError{status.Problem, s.target}
	}
	return status
}

// addPast gives the status of one connection the counts of those before, and what only they know. It needs s.mu.
func (s *streamSource) addPast(status *aggregate.Status) {
	status.Events += s.past.Events
	status.Broken += s.past.Broken
	status.LastBroken = cmp.Or(status.LastBroken, s.past.LastBroken)
	if status.LastHeard.IsZero() {
		status.LastHeard, status.Origin = s.past.LastHeard, s.past.Origin
		status.IsRollup, status.ExpectedHosts = s.past.IsRollup, s.past.ExpectedHosts
	}
}

func (s *streamSource) Run(ctx context.Context) {
	backoff := wait.Backoff{First: firstBackoff, Max: maxBackoff, Jitter: true}
	for {
		start := time.Now()
		err := s.connect(ctx)
		if passedLimit(err) {
			backoff.SkipToMax() // Each try costs as much as the limit allows.
		} else if time.Since(start) > steadyAfter {
			backoff.Reset()
		}
		if !wait.For(ctx, backoff.Next()) {
			return
		}
	}
}

// connect reads one connection, and returns why it has ended.
func (s *streamSource) connect(ctx context.Context) error {
	events := feed.New(s.id, s.onChange, s.options.Limits)
	defer events.Release()
	s.mu.Lock()
	s.current.feed, s.current.since = events, time.Now()
	target := s.target
	s.mu.Unlock()

	connection, disconnect := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { s.watch(connection, disconnect, events) })
	err := readStream(connection, cmp.Or(target.Client, s.options.Client), target.URL.String(), events)
	heard := !events.Status().LastHeard.IsZero()
	switch {
	case connection.Err() != nil:
		err = context.Cause(connection)
	case err == nil && heard:
		err = errClosed
	case err == nil:
		err = errNotAStream
	}
	disconnect(nil)
	watcher.Wait()

	s.endConnection(err)
	if heard {
		s.onChange()
	}
	if ctx.Err() == nil {
		s.logProblem(explainedError{err, target}.Error())
	}
	return err
}

func (s *streamSource) endConnection(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.current.status(s.options.StaleAfter)
	s.addPast(&last)
	last.Figures, last.Via = nil, nil // so that they can be freed
	s.past = last
	s.current.feed, s.current.lastErr = nil, err
}

// watch ends a connection that stays silent, and logs one that has come back.
func (s *streamSource) watch(connection context.Context, disconnect context.CancelCauseFunc, events *feed.Feed) {
	staleAfter := s.options.StaleAfter
	firstEventBy := time.Now().Add(firstEventTimeout + max(0, staleAfter-DefaultStaleAfter))
	pause := limitPenalty
	for wait.For(connection, pause) {
		read := events.Status()
		deadline, reason := firstEventBy, whyNothingArrived(&read)
		if !read.LastHeard.IsZero() {
			deadline, reason = read.LastHeard.Add(staleAfter+redialAfter), errSilent
			if time.Since(read.LastHeard) < staleAfter {
				s.logProblem("")
			}
		}
		pause = time.Until(deadline)
		if pause <= 0 {
			disconnect(reason)
		}
	}
}

func (s *streamSource) logProblem(problem string) {
	s.mu.Lock()
	same, cluster := problem == s.logged, s.target.Cluster
	s.logged = problem
	s.mu.Unlock()
	switch {
	case same:
	case problem == "":
		s.options.Log.Info("instance is up again", "cluster", cluster, "instance", s.id)
	default:
		s.options.Log.Warn("instance is not reporting", "cluster", cluster, "instance", s.id, "reason", problem)
	}
}
