package wait

import (
	"math/rand/v2"
	"time"
)

// Backoff is the pauses between retries. The first is First, and each is twice the one before, up to Max.
type Backoff struct {
	First, Max time.Duration
	// Jitter takes a random part, of up to a half, off each pause, so that clients that failed
	// together do not retry together.
	Jitter bool

	last time.Duration
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(b.First, 2*b.last), b.Max)
	if b.Jitter {
		return b.last - rand.N(b.last/2+1)
	}
	return b.last
}

// Reset makes the next pause the first again.
func (b *Backoff) Reset() { b.last = 0 }

// SkipToMax makes the next pause the longest.
func (b *Backoff) SkipToMax() { b.last = b.Max }
