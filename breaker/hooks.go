package breaker

import (
	"slices"
	"sync"
	"time"

	"github.com/fusebox/fusebox/internal/notify"
	"github.com/fusebox/fusebox/metrics"
)

// StateChange is a circuit moving from one state to another.
type StateChange struct {
	Command  string
	From, To State
	At       time.Time
	// ObserveOnly marks a change that would have happened, had the command not had that option.
	ObserveOnly bool
}

// OnStateChange adds a hook that hears of every change in any command's [Command.State], and of
// those that [ObserveOnly] keeps from happening.
//
// Hooks run on a goroutine that is calling the command, with no lock held, so they may use
// the registry but should be quick. A command's changes arrive in order, one at a time.
// A panic in a hook is logged.
func (r *Registry) OnStateChange(hook func(StateChange)) {
	r.journal.mu.Lock()
	defer r.journal.mu.Unlock()
	r.journal.hooks = append(r.journal.hooks, hook)
}

// Changed returns a channel that is closed at the next change of any command's state.
func (r *Registry) Changed() <-chan struct{} { return r.journal.changed.Next() }

// journal is a registry's record of recent changes. No other lock is taken under its own.
type journal struct {
	changed notify.Signal

	mu          sync.Mutex
	hooks       []func(StateChange)
	seq         int64
	transitions []metrics.Transition
}

func (j *journal) record(change StateChange) {
	defer j.changed.Raise()
	if change.ObserveOnly || (change.From != Closed && change.To != Closed) {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.seq = metrics.NextSeq(j.seq, change.At)
	j.transitions = metrics.RecentTransitions(append(j.transitions, metrics.Transition{
		Seq: j.seq, Command: change.Command, Open: change.To != Closed, At: change.At,
	}), change.At)
}

func (j *journal) recent() []metrics.Transition {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(metrics.RecentTransitions(j.transitions, time.Now()))
}

func (j *journal) currentHooks() []func(StateChange) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.hooks
}

// announce records a change of state, if there is one. It needs the command's lock; the hooks
// run once that is released.
func (c *Command) announce(now time.Duration) {
	enforced, observed := c.states()
	if c.shown == Closed {
		c.openSince = now
	}
	c.noteChange(&c.observed, observed, true)
	c.noteChange(&c.shown, enforced, false)
}

func (c *Command) noteChange(last *State, state State, observeOnly bool) {
	if state == *last {
		return
	}
	change := StateChange{Command: c.name, From: *last, To: state, At: time.Now(), ObserveOnly: observeOnly}
	*last = state
	c.pendingChanges = append(c.pendingChanges, change)
	c.registry.journal.record(change)
}

func (c *Command) runHooks() {
	c.mu.Lock()
	c.unlockAndRunHooks()
}

func (c *Command) unlockAndRunHooks() {
	for len(c.pendingChanges) > 0 && !c.hooksRunning {
		changes := c.pendingChanges
		c.pendingChanges, c.hooksRunning = nil, true
		c.mu.Unlock()
		for _, change := range changes {
			for _, hook := range c.registry.journal.currentHooks() {
				c.logPanic("breaker: panic in a state change hook", func() { hook(change) })
			}
		}
		c.mu.Lock()
		c.hooksRunning = false
	}
	c.mu.Unlock()
}
