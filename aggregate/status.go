package aggregate

import (
	"errors"
	"time"

	"github.com/fusebox/fusebox/discovery"
	"github.com/fusebox/fusebox/stream"
)

// State is how far an instance's figures can be trusted. Only Up counts toward the rollup.
type State string

// The states of an instance.
const (
	Connecting State = "connecting" // nothing heard yet, and nothing has gone wrong
	Up         State = "up"
	Stale      State = "stale" // connected, and silent for too long
	Down       State = "down"  // the last connection failed or ended; it is being retried
)

// InstanceStatus is how one target is faring.
type InstanceStatus struct {
	ID     string
	Target discovery.Target
	State  State
	// Counted is whether it is in the rollup.
	Counted bool
	// Problem says why the instance is not counted, or has nothing to count.
	Problem string
	// The feed's counts and times cover every connection so far.
	stream.Status
}

func (s *standing) status() InstanceStatus {
	target := s.in.target.Load()
	return InstanceStatus{s.in.id, *target, s.state, s.counted, target.Redact(Explain(s.problem)), addStatus(s.earlier, s.read)}
}

// standing works out the state from the clock.
func (in *instance) standing(now time.Time) standing {
	in.mu.Lock()
	defer in.mu.Unlock()
	s := standing{in: in, feed: in.feed, earlier: in.earlier, since: in.dialedAt}
	if in.feed != nil {
		s.read = in.feed.Status()
		in.tally(s.read)
	}
	s.state, s.problem = in.judge(&s.read, now)
	s.counted, s.lastHosts = s.state == Up, max(s.read.Hosts, s.earlier.Hosts)
	return s
}

func (in *instance) judge(read *stream.Status, now time.Time) (State, error) {
	heard, age := !read.LastHeard.IsZero(), now.Sub(in.dialedAt)
	_, refused := errors.AsType[*stream.LimitError](in.ended)
	switch {
	case refused && age < probation:
	case heard && now.Sub(read.LastHeard) >= in.cluster.aggregator.options.StaleAfter:
		return Stale, errSilent
	case heard && read.Series == 0 && read.Broken > 0:
		return Up, errors.Join(errOnlyBroken, read.LastBroken)
	case heard && read.Series == 0 && len(read.Via) == 0:
		return Up, errNoCommands
	case heard:
		return Up, nil
	}
	// A retry keeps the last state until it has something to show.
	switch {
	case in.ended == nil && age > 2*time.Second:
		return Connecting, errNeverSpoke
	case in.ended == nil:
		return Connecting, nil
	case errors.Is(in.ended, errSilent) || errors.Is(in.ended, errNeverSpoke):
		return Stale, in.ended
	}
	return Down, in.ended
}

// tally brings the aggregator's totals up to date with the current feed. It needs in.mu.
func (in *instance) tally(read stream.Status) {
	a := in.cluster.aggregator
	a.events.Add(read.Events - in.talliedEvents)
	a.broken.Add(read.Broken - in.talliedBroken)
	in.talliedEvents, in.talliedBroken = read.Events, read.Broken
}

// addStatus returns the later status, with the earlier one's counts and what only that one knows.
func addStatus(earlier, later stream.Status) stream.Status {
	later.Events += earlier.Events
	later.Broken += earlier.Broken
	if later.LastHeard.IsZero() {
		later.LastHeard, later.Source, later.Hosts, later.Via = earlier.LastHeard, earlier.Source, earlier.Hosts, earlier.Via
	}
	if later.LastBroken == nil {
		later.LastBroken = earlier.LastBroken
	}
	return later
}
