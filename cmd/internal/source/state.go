package source

import (
	"errors"
	"fmt"
	"time"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/cmd/internal/discovery"
	"github.com/fusebox/fusebox/cmd/internal/explain"
	"github.com/fusebox/fusebox/cmd/internal/feed"
	"github.com/fusebox/fusebox/internal/wire"
)

const (
	// refusedFor is how long a source that passed a limit must stay within it before it counts again.
	refusedFor = 3 * time.Second
	// slowStart is when a source that has brought nothing yet gets a reason.
	slowStart = 2 * time.Second
)

var (
	errSilent     = errors.New("connected, but it has fallen silent")
	errNeverHeard = errors.New("connected, but nothing has arrived yet; hystrix-go sends nothing until a command has run")
	errNoCommands = errors.New("connected, but no command has run yet")
	errOnlyBroken = errors.New("connected, but none of its events can be read")
)

// attempt is a source's present try at getting figures into a feed.
type attempt struct {
	// feed is nil between two connections.
	feed  *feed.Feed
	since time.Time
	// lastErr is the source's last failure, which may be that of an earlier attempt.
	lastErr error
}

// status works out the state from the clock.
func (a *attempt) status(staleAfter time.Duration) aggregate.Status {
	status := aggregate.Status{Since: a.since}
	var read feed.Status
	if a.feed != nil {
		read, status.Figures = a.feed.Status(), a.feed
	}
	status.State, status.Problem = a.state(&read, staleAfter)
	status.LastHeard, status.Events, status.Broken, status.LastBroken = read.LastHeard, read.Events, read.Broken, read.LastBroken
	status.Hosts, status.Via, status.Partial, status.AlsoPushes = read.Hosts, read.Via, read.Partial, read.AlsoPushes
	status.Origin, status.IsRollup, status.ExpectedHosts = read.Origin, len(read.Via) > 0, read.Hosts
	return status
}

func (a *attempt) state(read *feed.Status, staleAfter time.Duration) (aggregate.State, error) {
	now := time.Now()
	heard, age := !read.LastHeard.IsZero(), now.Sub(a.since)
	switch {
	case passedLimit(a.lastErr) && age < refusedFor:
		return aggregate.Down, a.lastErr
	case heard && now.Sub(read.LastHeard) >= staleAfter:
		return aggregate.Stale, errSilent
	case heard:
		return aggregate.Up, whyEmpty(read)
	case a.lastErr == nil && age > slowStart:
		return aggregate.Connecting, errNeverHeard
	case a.lastErr == nil:
		return aggregate.Connecting, nil
	// A retry keeps the last state until it has something to show.
	case errors.Is(a.lastErr, errSilent) || errors.Is(a.lastErr, errNeverHeard):
		return aggregate.Stale, a.lastErr
	}
	return aggregate.Down, a.lastErr
}

// whyEmpty says why an instance that is up has nothing to count, if that is so.
func whyEmpty(read *feed.Status) error {
	switch {
	case read.Series > 0:
		return nil
	case read.Broken > 0:
		return fmt.Errorf("%w: %w", errOnlyBroken, read.LastBroken)
	case len(read.Via) > 0:
		return nil // The instances behind a turbine have reasons of their own.
	}
	return errNoCommands
}

func passedLimit(err error) bool {
	_, passed := errors.AsType[*wire.LimitError](err)
	return passed
}

// explainedError is a problem in plain words, and without the secrets of its target, if it has one.
// The words are worked out only when they are read, which a rollup never does.
type explainedError struct {
	err    error
	target discovery.Target
}

func (e explainedError) Error() string { return e.target.Redact(explain.Error(e.err)) }
func (e explainedError) Unwrap() error { return e.err }
