package history

import (
	"slices"
	"sync"

	"github.com/fusebox/fusebox/metrics"
)

const (
	// A queue of urgentBytes is written without waiting for the next second. Past maxQueuedBytes, deltas
	// are dropped, which leaves holes in their origins' covers and so marked gaps.
	urgentBytes    = 16 << 20
	maxQueuedBytes = 256 << 20
)

// queue holds deltas until the next write.
type queue struct {
	// urgent has room for one.
	urgent chan struct{}

	// mu guards what follows, and no other lock is taken while it is held.
	mu        sync.Mutex
	byCluster map[string][]*metrics.Delta
	bytes     int
}

// Add takes a delta that the aggregator has accepted. It only queues it, so it may be called with locks held.
func (h *History) Add(cluster string, d *metrics.Delta) {
	q := &h.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes > maxQueuedBytes {
		return
	}
	if q.byCluster == nil {
		q.byCluster = map[string][]*metrics.Delta{}
	}
	q.byCluster[cluster], q.bytes = append(q.byCluster[cluster], d), q.bytes+d.Size()
	// A host that has left will not send its calls again after a crash.
	if q.bytes > urgentBytes || slices.ContainsFunc(d.Covers, func(c metrics.Cover) bool { return c.Last }) {
		select {
		case q.urgent <- struct{}{}:
		default:
		}
	}
}

func (q *queue) take() map[string][]*metrics.Delta {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := q.byCluster
	q.byCluster, q.bytes = nil, 0
	return taken
}
