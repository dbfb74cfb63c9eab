package breaker

import (
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// State is the state of a circuit.
type State uint8

const (
	// Closed lets calls through.
	Closed State = iota
	// Open refuses calls.
	Open
	// HalfOpen has let a probe through, whose outcome closes or reopens the circuit, and
	// refuses other calls.
	HalfOpen
)

// String returns "closed", "open" or "half-open".
func (s State) String() string { return [...]string{"closed", "open", "half-open"}[s] }

// phase is one stay of a circuit in a state. A call carries the phase that admitted it and
// has a say only while that phase lasts, so a slow call cannot decide a later one. State
// and time change together, in one pointer.
type phase struct {
	state State
	since time.Duration
	// probeUntil is when a half-open circuit stops waiting for its probe.
	probeUntil atomic.Int64
}

// State returns the circuit's state, forcing included, and changes nothing: an open circuit
// stays open after its sleep window until a call comes to probe it.
func (c *Command) State() State {
	if c.err != nil {
		return Open
	}
	switch s := c.settings.Load(); {
	case s.forceOpen:
		return Open
	case s.forceClosed || !s.circuitEnabled:
		return Closed
	}
	return c.phase.Load().state
}

// RetryAfter returns how long a refused caller should expect to wait: until the next probe
// of an open circuit, or until the rate limit has room. Otherwise it is 0.
func (c *Command) RetryAfter() time.Duration {
	if c.err != nil {
		return 0
	}
	s, now := c.settings.Load(), c.registry.now()
	switch {
	case s.forceOpen:
		return s.sleepWindow
	case c.State() == Open:
		return max(0, c.phase.Load().since+s.sleepWindow-now)
	case s.limiter != nil:
		return time.Duration(max(0, 1-s.limiter.Tokens()) / float64(s.limiter.Limit()) * float64(time.Second))
	}
	return 0
}

// admitProbe decides on a call that finds the circuit half-open, or its sleep over. It returns
// the phase of which the call is the probe, or nil.
func (c *Command) admitProbe(p *phase, s *settings, now time.Duration) *phase {
	// A probe that hangs must not hold the circuit for ever. It keeps its say, though, or a
	// dependency that is merely slow could never close it.
	patience := int64(now + max(s.timeout+s.sleepWindow, time.Second))
	if p.state == HalfOpen {
		if until := p.probeUntil.Load(); int64(now) >= until && p.probeUntil.CompareAndSwap(until, patience) {
			return p
		}
		return nil
	}
	c.lockAt(now)
	defer c.unlockAndRunHooks()
	if c.phase.Load() != p {
		return nil
	}
	probing := &phase{state: HalfOpen}
	probing.probeUntil.Store(patience)
	c.enterPhase(probing, now)
	return probing
}

// judge lets the outcome of a call move the circuit. It needs the command's lock.
func (c *Command) judge(admittedBy *phase, outcome metrics.Count, now time.Duration) {
	if admittedBy == c.phase.Load() {
		neutral := outcome == metrics.BadRequest || outcome == metrics.Cancelled || outcome == metrics.RateLimited
		switch probe := admittedBy.state == HalfOpen; {
		case probe && neutral:
			admittedBy.probeUntil.Store(0)
		case probe && outcome == metrics.Success:
			c.collectNotes()
			c.window.resetHealth()
			c.enterPhase(&phase{state: Closed}, now)
		case probe:
			c.enterPhase(&phase{state: Open}, now)
		case neutral:
			return
		default:
			c.window.addHealth(1, metrics.Flag(outcome != metrics.Success))
			c.openIfUnhealthy(now)
			return
		}
	}
	c.quietIfOpen()
}

// openIfUnhealthy needs the command's lock.
func (c *Command) openIfUnhealthy(now time.Duration) {
	s, h := c.settings.Load(), &c.window.health
	tooManyErrors := func() bool { return 100*h.errors >= s.errorThreshold*h.requests }
	// The lanes hold only successes, so they matter only if things look bad without them.
	if c.phase.Load().state == Closed && tooManyErrors() {
		// Until the volume is reached even a success can open the circuit. This comes before
		// collecting, so that each one is either collected now or comes here itself.
		c.setQuietUntil(0)
		c.collectNotes()
		if tooManyErrors() {
			if h.requests < s.volumeThreshold {
				return
			}
			c.enterPhase(&phase{state: Open}, now)
		}
	}
	c.setQuietUntil(c.window.endsAt)
}

// quietIfOpen lets short circuits use the lanes. It needs the command's lock.
func (c *Command) quietIfOpen() {
	if c.phase.Load().state != Closed || c.shown != Closed {
		c.setQuietUntil(c.window.endsAt)
	}
}

func (c *Command) enterPhase(p *phase, now time.Duration) {
	p.since = now
	c.phase.Store(p)
	c.setQuietUntil(0)
	c.announce(now)
}
