package aggregate

import (
	"errors"
	"time"

	"github.com/fusebox/fusebox/stream"
)

// staleAfter is twice the interval of the slowest emitter, Envoy.
const staleAfter = 10 * time.Second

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
	ID    string
	State State
	// Problem says why the instance is stale or down.
	Problem string
	// The feed's counts and times cover every connection so far.
	stream.Status
}

func (in *instance) feedIfUp(now time.Time) *stream.Feed {
	in.mu.Lock()
	defer in.mu.Unlock()
	if state, _, _ := in.judge(now); state != Up {
		return nil
	}
	return in.feed
}

func (in *instance) status(now time.Time) InstanceStatus {
	in.mu.Lock()
	defer in.mu.Unlock()
	state, read, problem := in.judge(now)
	status := InstanceStatus{ID: in.id, State: state, Status: addStatus(in.earlier, read)}
	if problem != nil {
		status.Problem = explain(problem)
	}
	return status
}

// judge works out the state from the clock. It needs in.mu.
func (in *instance) judge(now time.Time) (State, stream.Status, error) {
	var read stream.Status
	if in.feed != nil {
		read = in.feed.Status()
		if silence, reason := silenceOf(read, in.dialedAt, now); silence >= staleAfter {
			return Stale, read, reason
		} else if !read.LastHeard.IsZero() {
			return Up, read, nil
		}
	}
	// A retry keeps the last state until it has something to show.
	switch {
	case in.ended == nil:
		return Connecting, read, nil
	case errors.Is(in.ended, errSilent) || errors.Is(in.ended, errNeverSpoke):
		return Stale, read, in.ended
	}
	return Down, read, in.ended
}

func addStatus(earlier, later stream.Status) stream.Status {
	later.Events += earlier.Events
	later.Broken += earlier.Broken
	if later.LastHeard.IsZero() {
		later.LastHeard = earlier.LastHeard
	}
	if later.LastBroken == nil {
		later.LastBroken = earlier.LastBroken
	}
	return later
}

func silenceOf(read stream.Status, dialedAt, now time.Time) (time.Duration, error) {
	if read.LastHeard.IsZero() {
		return now.Sub(dialedAt), errNeverSpoke
	}
	return now.Sub(read.LastHeard), errSilent
}
