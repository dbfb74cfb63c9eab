package breaker

import (
	"context"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// admit decides, without waiting, whether the call runs, queues or is refused.
func (k *call) admit(ctx context.Context) {
	c := k.command
	k.settings, k.start = c.settings.Load(), c.registry.now()
	k.end = k.start
	if scopesInUse.Load() && k.entry == nil {
		k.entry = scopeOf(ctx).newLogEntry(c)
	}
	switch s := k.settings; {
	case ctx.Err() != nil:
		k.refusal = metrics.Cancelled
	case !k.passCircuit():
		k.refusal = metrics.ShortCircuited
	case s.limiter != nil && !s.limiter.AllowN(c.registry.epoch.Add(k.start), 1):
		k.refusal = metrics.RateLimited
	case s.inline:
		k.begin(k.start)
	default:
		var room bool
		if room, k.ticket = s.pool.acquire(k.start); room {
			k.begin(k.start)
		} else {
			k.refusal = metrics.PoolRejected
		}
	}
}

// passCircuit reports whether the circuit lets the call through.
func (k *call) passCircuit() bool {
	s := k.settings
	if s.forceOpen {
		return false
	}
	p := k.command.phase.Load()
	if p.state == Closed {
		k.admittedBy = p
	} else if p.state == HalfOpen || k.start >= p.since+s.sleepWindow {
		k.admittedBy = k.command.admitProbe(p, s, k.start)
		// The hooks have run meanwhile, and their time is not the function's.
		k.start = k.command.registry.now()
		k.end = k.start
	}
	return k.admittedBy != nil || s.forceClosed || !s.circuitEnabled
}

// begin takes the command's own permit, which only an inline call can be denied.
func (k *call) begin(now time.Duration) {
	c := k.command
	l, hint := c.runs.tryLane()
	k.lane, k.ran, k.began = l, true, now
	if l == nil {
		k.lane, k.ran = c.enterRunGate(hint, k.settings, now)
		k.refusal = metrics.SemaphoreRejected
	}
}

// awaitTurn waits in the pool's queue, until the deadline at most.
func (k *call) awaitTurn(ctx context.Context) {
	r, p := k.command.registry, k.settings.pool
	expiry := time.NewTimer(k.deadline() - r.now())
	defer expiry.Stop()
	select {
	case <-k.ticket.granted:
	case <-expiry.C:
	case <-ctx.Done():
	}
	switch k.end = r.now(); {
	case k.end >= k.deadline():
		k.refusal = metrics.Timeout
	case ctx.Err() != nil:
		k.refusal = metrics.Cancelled
	default:
		p.useGrant(k.end)
		k.begin(k.end)
		return
	}
	p.withdraw(k.ticket)
}

func (k *call) refusalError(ctx context.Context) error {
	switch k.refusal {
	case metrics.ShortCircuited:
		return (*openError)(k.command)
	case metrics.RateLimited:
		return (*limitedError)(k.command)
	case metrics.Timeout:
		return (*timeoutError)(k.command)
	case metrics.Cancelled:
		return ctx.Err()
	default:
		return (*rejectedError)(k.command)
	}
}
