package source

import (
	"fmt"
	"sync"
	"time"
)

const (
	// shortestPause is how long the process must have stood still for that to be a pause.
	shortestPause = 5 * time.Second
	// queuedFor is how long it takes after a pause to get through what has been waiting.
	queuedFor = 500 * time.Millisecond
)

var errPaused = fmt.Errorf("%w: this turbine has been paused", ErrUnavailable)

// pauseWatch notices that the process has stood still, as in a frozen container. A report that has waited
// through that looks like one from a wrong clock, and its sender has long since given up on it.
type pauseWatch struct {
	mu                sync.Mutex
	seenAt, resumedAt time.Time
}

// isJustResumed must be called more often than shortestPause.
func (w *pauseWatch) isJustResumed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if !w.seenAt.IsZero() && now.Sub(w.seenAt) > shortestPause {
		w.resumedAt = now
	}
	w.seenAt = now
	return now.Sub(w.resumedAt) < queuedFor
}
