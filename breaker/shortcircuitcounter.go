package breaker

import (
	"sync/atomic"
	"time"
)

// shortCircuitCounter counts, without a lock, the short circuits that have no fallback and so claim
// no fast slot. It must be cheap because calls come fastest when the circuit is open.
type shortCircuitCounter struct {
	first stripe
	// stripes spreads the count over several cache lines. It is made once two cores have collided on
	// first.
	stripes atomic.Pointer[[16]paddedStripe]
}

type stripe struct {
	count atomic.Int64
	// last is roughly when the latest short circuit happened, which is needed to work out the rate.
	last atomic.Int64
}

// paddedStripe fills a cache line.
type paddedStripe struct {
	stripe
	_ [48]byte
}

func (c *shortCircuitCounter) add(now time.Duration) {
	s := &c.first
	stripes := c.stripes.Load()
	if stripes != nil {
		s = &stripes[goroutineHint()%uint64(len(stripes))].stripe
	}
	const precision = 100 * time.Microsecond
	if int64(now-precision) > s.last.Load() {
		s.last.Store(int64(now))
	}
	before := s.count.Load()
	if s.count.Add(1) != before+1 && stripes == nil {
		c.stripes.CompareAndSwap(nil, new([len(stripes)]paddedStripe))
	}
}

// flush returns how many have come since last time, and when the latest did.
func (c *shortCircuitCounter) flush() (times int64, last time.Duration) {
	take := func(s *stripe) {
		if s.count.Load() > 0 {
			times += s.count.Swap(0)
			last = max(last, time.Duration(s.last.Load()))
		}
	}
	take(&c.first)
	stripes := c.stripes.Load()
	if stripes != nil {
		for i := range stripes {
			take(&stripes[i].stripe)
		}
	}
	return times, last
}
