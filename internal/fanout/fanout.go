// Package fanout sends the newest state of something to any number of listeners, and builds
// each frame of it once.
//
// It runs no goroutine: the first listener that needs a frame builds it, and the others find
// it ready. So it costs nothing while nobody listens, and a slow listener misses frames and
// delays nobody.
package fanout

import (
	"context"
	"sync"
	"time"
)

// minGap bounds the frames that changes and new listeners cause, at 20 a second.
const minGap = 50 * time.Millisecond

// gapPerCost widens that gap for frames that are slow to build, so that a flapping circuit
// cannot take more than a fifth of a core.
const gapPerCost = 4

// Hub hands out frames of type T, which listeners must not change.
type Hub[T any] struct {
	build   func() T
	changed func() <-chan struct{}

	// mu is held while a frame is built, so that those who need it wait for it.
	mu        sync.Mutex
	listeners int
	// Ticks are counted from epoch, so that listeners with one interval tick together.
	epoch          time.Time
	latest         *frame[T]
	nextEarlyFrame time.Time
}

type frame[T any] struct {
	content T
	builtAt time.Time
	gap     time.Duration
	changed <-chan struct{}
}

// New returns a hub for the frames that build makes. The channel that changed returns is
// closed when the next frame should not wait for its tick.
func New[T any](build func() T, changed func() <-chan struct{}) *Hub[T] {
	return &Hub[T]{build: build, changed: changed}
}

// Listen calls send with the current frame, then every interval and after each change,
// until ctx ends or send fails.
func (h *Hub[T]) Listen(ctx context.Context, interval time.Duration, send func(T) error) {
	f, epoch := h.join()
	defer h.leave()
	timer := time.NewTimer(interval)
	defer timer.Stop()
	for send(f.content) == nil {
		tick := epoch.Add((f.builtAt.Sub(epoch)/interval + 1) * interval)
		timer.Reset(time.Until(tick))
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			// After a slow send, the tick that counts is the last one, not the one waited for.
			f = h.builtSince(tick.Add(time.Since(tick).Truncate(interval)))
		case <-f.changed:
			timer.Reset(min(time.Until(tick), h.untilEarlyFrame(f)))
			select {
			case <-ctx.Done():
				return
			case <-timer.C:
				f = h.frameAfter(f, interval)
			}
		}
	}
}

func (h *Hub[T]) join() (*frame[T], time.Time) {
	now := time.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners++
	if h.listeners == 1 {
		h.epoch = now
	}
	if h.latest == nil || now.Sub(h.latest.builtAt) > h.latest.gap {
		h.rebuild()
	}
	return h.latest, h.epoch
}

func (h *Hub[T]) leave() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners--
	if h.listeners == 0 {
		h.latest = nil
	}
}

func (h *Hub[T]) builtSince(t time.Time) *frame[T] {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.latest.builtAt.Before(t) {
		h.rebuild()
	}
	return h.latest
}

// untilEarlyFrame returns how long to wait before asking for the frame after an outdated one.
func (h *Hub[T]) untilEarlyFrame(outdated *frame[T]) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.latest.changed != outdated.changed {
		return 0
	}
	return time.Until(h.nextEarlyFrame)
}

func (h *Hub[T]) frameAfter(outdated *frame[T], interval time.Duration) *frame[T] {
	h.mu.Lock()
	defer h.mu.Unlock()
	// A frame that waits on the same channel was built before the change too.
	if h.latest.changed == outdated.changed || time.Since(h.latest.builtAt) >= interval {
		h.rebuild()
		h.nextEarlyFrame = time.Now().Add(h.latest.gap)
	}
	return h.latest
}

func (h *Hub[T]) rebuild() {
	f := &frame[T]{builtAt: time.Now(), changed: h.changed()}
	f.content = h.build()
	f.gap = max(minGap, gapPerCost*time.Since(f.builtAt))
	h.latest = f
}

// Ticks calls tick at once, then every interval and after each change, until ctx ends.
func Ticks(ctx context.Context, interval time.Duration, changed func() <-chan struct{}, tick func()) {
	New(func() struct{} { return struct{}{} }, changed).Listen(ctx, interval, func(struct{}) error {
		tick()
		return ctx.Err()
	})
}
