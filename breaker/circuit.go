package breaker

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
)

// circuit is the state machine. It is told what attempts say about the dependency, and knows
// nothing of how they ran or are counted. The command's lock guards all but the reading of phase.
type circuit struct {
	phase  atomic.Pointer[phase]
	health health
}

// phase is one stay of a circuit in a state. An attempt carries the phase that admitted it, and is
// ignored once that has ended, so a slow call cannot decide a later one.
type phase struct {
	state State
	// since is when an open phase began.
	since time.Duration
	// nextProbe is the time from which on the phase admits a probe. It is read without the lock.
	nextProbe atomic.Int64
	// reopenings counts the failed probes since the circuit was last closed.
	reopenings int32
	// jitter is the share, from 0 to 1, of the most that chance takes off a sleep.
	jitter float32
	// retryAfter is how long the dependency asked to be left alone.
	retryAfter time.Duration
	// admitted counts the probes that are running or have passed.
	admitted, passed int32
}

// evidence is what one attempt says about the dependency.
type evidence struct {
	verdict verdict
	slow    bool
	// early is an answer that is still arriving, and afterEarly how that attempt then ended.
	early, afterEarly bool
	began, end        time.Duration
	retryAfter        time.Duration
}

func (e *evidence) isBad() bool { return e.verdict == failed || e.slow }

func (p *phase) wantsProbe(now time.Duration) bool { return int64(now) >= p.nextProbe.Load() }

func (c *circuit) close() {
	c.health = health{}
	c.phase.Store(&phase{state: Closed})
}

func (c *circuit) open(s *values, reopenings int32, retryAfter, now time.Duration) {
	p := &phase{state: Open, since: now, reopenings: reopenings, jitter: rand.Float32(), retryAfter: retryAfter}
	p.scheduleProbe(s)
	c.phase.Store(p)
}

// scheduleProbe works out an open phase's sleep, also anew when the settings change.
func (p *phase) scheduleProbe(s *values) {
	shortest, longest := s.duration(setting.SleepWindow), s.duration(setting.MaxSleepWindow)
	sleep := shortest
	for range min(p.reopenings, 64) {
		sleep = min(2*max(sleep, time.Millisecond), longest)
	}
	// Jitter keeps the instances of a fleet from probing in step.
	sleep = max(shortest, sleep-time.Duration(float64(sleep/4)*float64(p.jitter)))
	p.nextProbe.Store(int64(p.since + max(sleep, min(p.retryAfter, s.duration(setting.MaxRetryAfter)))))
}

// reconfigure takes in new settings.
func (c *circuit) reconfigure(s *values) {
	p := c.phase.Load()
	switch {
	case p == nil || !s.on(setting.CircuitEnabled):
		c.close()
	case p.state == Open:
		p.scheduleProbe(s)
	}
}

// admitProbe returns the phase that admits an attempt which found the circuit wanting a probe,
// or nil if another was quicker.
func (c *circuit) admitProbe(s *values, now time.Duration) *phase {
	p := c.phase.Load()
	switch {
	case p.state == Closed:
		return p
	case !p.wantsProbe(now):
		return nil
	case p.state == Open:
		p = &phase{state: HalfOpen, reopenings: p.reopenings}
		p.nextProbe.Store(int64(longAgo))
	case int64(p.admitted) >= s.number(setting.Probes):
		p.admitted = p.passed // The running ones have had their time.
	}
	p.admitted++
	if int64(p.admitted) >= s.number(setting.Probes) {
		// A probe that hangs must not hold the circuit for ever. Its outcome still counts,
		// though, or a dependency that is merely slow could never close it.
		p.nextProbe.Store(int64(now + max(s.duration(setting.Timeout)+s.duration(setting.SleepWindow), time.Second)))
	}
	c.phase.Store(p)
	return p
}

// judge lets an attempt that has ended move the circuit.
func (c *circuit) judge(s *values, admittedBy *phase, e *evidence) {
	switch {
	case admittedBy != c.phase.Load():
	case admittedBy.state == HalfOpen:
		c.judgeProbe(s, admittedBy, e)
	case e.verdict != saysNothing:
		c.health.add(s, e)
		if c.health.isBad(s, e) {
			c.open(s, 0, c.health.retryAfterAt(e.end), e.end)
		}
	}
}

func (c *circuit) judgeProbe(s *values, p *phase, e *evidence) {
	switch {
	case e.afterEarly && e.verdict != failed:
		return // It has passed already.
	case e.verdict == saysNothing:
		p.admitted = max(p.passed, p.admitted-1)
	case e.isBad():
		c.open(s, p.reopenings+1, e.retryAfter, e.end)
		return
	default:
		p.passed++
	}
	probes := s.number(setting.Probes)
	switch {
	case int64(p.passed) >= probes:
		c.close()
	case int64(p.admitted) < probes:
		p.nextProbe.Store(int64(longAgo))
	}
}

// settledUntil returns the time until which no prompt answer can move the circuit. Such answers
// may be told late, through addAnswers, as long as that is before any other evidence.
func (c *circuit) settledUntil(s *values) time.Duration {
	switch {
	case !s.on(setting.CircuitEnabled):
		return never
	case c.phase.Load().state != Closed:
		return longAgo
	}
	return c.health.settledUntil(s)
}

func (c *circuit) addAnswers(n int64) {
	if c.phase.Load().state == Closed {
		c.health.addAnswers(n)
	}
}
