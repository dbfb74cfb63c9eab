package source

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/cmd/internal/discovery"
	"github.com/fusebox/fusebox/cmd/internal/feed"
	"github.com/fusebox/fusebox/internal/wait"
	"github.com/fusebox/fusebox/internal/wire/native"
	"github.com/fusebox/fusebox/metrics"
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
	errOverlaps   = errors.New("some of its calls are left out, because another source has brought a part of the same instances; list each instance at one turbine, or let the turbines share a fleet")
	errNotAStream = errors.New("answered without any event; check that the URL is a Hystrix stream")
)

// streamSource keeps a connection to a target, and reads the events that come over it.
type streamSource struct {
	instance *feed.Instance
	input    *aggregate.Input
	options  *Options

	// mu guards what follows. It is taken before the feed's lock.
	mu      sync.Mutex
	target  discovery.Target
	current progress
	// past is the status as the last connection ended.
	past aggregate.Status
	// logged is the problem that was logged last, so that retries do not repeat it.
	logged string
}

func newStreamSource(instance *feed.Instance, input *aggregate.Input, target discovery.Target, options *Options) *streamSource {
	return &streamSource{instance: instance, input: input, options: options, target: target, current: progress{since: time.Now()}}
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
	status.Leaving = s.target.Turbine != nil && errors.Is(status.Problem, errClusterEnded)
	if status.Problem == nil && status.IsRollup && s.input.Overlaps() {
		status.Problem = errOverlaps
	}
	if status.Problem != nil {
		status.Problem = explainedError{status.Problem, s.target}
	}
	return status
}

// hasEnded reports whether the turbine at the other end says that the cluster has, if it is connected.
func (s *streamSource) hasEnded() (ended, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current.feed == nil {
		return false, false
	}
	read := s.current.feed.Status()
	return read.Ended, !read.LastHeard.IsZero()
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
	var fetching sync.WaitGroup
	defer fetching.Wait()
	var isFetching atomic.Bool
	s.instance.OnPutOff = func(since metrics.Position, before int64) {
		// One at a time, whatever the instance says. A hole that this leaves is marked in history.
		if isFetching.CompareAndSwap(false, true) {
			fetching.Go(func() {
				defer isFetching.Store(false)
				s.fetchOlder(ctx, since, before)
			})
		}
	}
	backoff := wait.Backoff{First: firstBackoff, Max: maxBackoff, Jitter: true}
	for {
		start := time.Now()
		err := s.connect(ctx)
		if passedLimit(err) {
			s.instance.ForgetWindows()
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
	events := s.instance.NewFeed(true)
	s.mu.Lock()
	s.current.feed, s.current.since = events, time.Now()
	target := s.target
	s.mu.Unlock()

	connection, disconnect := context.WithCancelCause(ctx)
	stopWatching := s.watch(disconnect, events)
	err := readStream(connection, cmp.Or(target.Client, s.options.Client), target.URL.String(), s.instance.Position(), native.LaterIfLarge, events)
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
	stopWatching()

	s.endConnection(err)
	events.Release()
	if heard {
		s.instance.OnChange()
	}
	if ctx.Err() == nil {
		s.input.Flush()
	}
	if ctx.Err() == nil && !errors.Is(err, aggregate.ErrInputClosed) {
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

// watch ends a connection that stays silent, and logs one that has come back. It uses a timer, since a
// goroutine for each instance would add a twentieth to a turbine's memory.
func (s *streamSource) watch(disconnect context.CancelCauseFunc, events *feed.Feed) (stop func()) {
	staleAfter := s.options.StaleAfter
	firstEventBy := time.Now().Add(firstEventTimeout + max(0, staleAfter-DefaultStaleAfter))
	// mu guards timer, which is nil once the watch has stopped.
	var mu sync.Mutex
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(limitPenalty, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer == nil {
			return
		}
		pause, reason := s.patience(events, firstEventBy)
		if pause <= 0 {
			disconnect(reason)
		} else {
			timer.Reset(pause)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

// patience returns how much longer a connection may be silent, and the reason for ending it then.
func (s *streamSource) patience(events *feed.Feed, firstEventBy time.Time) (time.Duration, error) {
	read := events.Status()
	deadline, reason := firstEventBy, whyNothingArrived(&read)
	if !read.LastHeard.IsZero() {
		deadline, reason = read.LastHeard.Add(s.options.StaleAfter+redialAfter), errSilent
		if time.Since(read.LastHeard) < s.options.StaleAfter {
			s.logProblem("")
		}
	}
	// A backlog can take long, when a turbine starts and reads those of all its instances at once.
	return max(time.Until(deadline), time.Until(read.CatchingUpAt.Add(firstEventTimeout))), reason
}

func (s *streamSource) logProblem(problem string) {
	s.mu.Lock()
	same, cluster := problem == s.logged, s.target.Cluster
	s.logged = problem
	s.mu.Unlock()
	switch {
	case same:
	case problem == "":
		s.options.Log.Info("instance is up again", "cluster", cluster, "instance", s.instance.ID)
	default:
		s.options.Log.Warn("instance is not reporting", "cluster", cluster, "instance", s.instance.ID, "reason", problem)
	}
}
