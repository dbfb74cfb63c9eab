package history

import (
	"time"

	"github.com/fusebox/fusebox/cmd/internal/history/store"
)

const (
	flushEvery = minute
	// retryEvery is how often a store that cannot be written is tried again.
	retryEvery = 10
	// The journal is flushed early when it has this many bytes, or a sixteenth of the size cap.
	maxJournalBytes = 32 << 20
	// While the store cannot be written, the newest records stay in memory in this many batches of some size.
	maxBatches, batchBytes = 8, 8 << 20
)

// write counts the deltas that are queued, calls more with h.mu held, and saves the records as one entry.
func (h *History) write(at time.Time, more func()) {
	h.writing.Lock()
	defer h.writing.Unlock()
	if h.closed {
		return
	}
	now, queued := at.Unix(), h.queue.take()

	h.mu.Lock()
	if h.now == 0 {
		h.flushedAt = now
	}
	h.begin(now)
	for cluster, deltas := range queued {
		h.count(cluster, deltas)
	}
	more()
	content := h.entries.encode(entry{h.state, h.catalog.named}, h.records)
	h.keepUnflushed(h.records)
	h.records, h.catalog.named = newBatch(), nil
	h.publishAndUnlock()

	sinceFlush := max(now-h.flushedAt, h.flushedAt-now)
	if h.store == nil {
		if sinceFlush >= flushEvery {
			h.flushedAt = now
			h.pruneCatalog(now)
		}
		return
	}
	err := h.store.Append(content)
	isFull := h.store.JournalBytes() > min(maxJournalBytes, h.config.MaxBytes/16)
	if sinceFlush >= flushEvery || (err == nil && isFull && !h.isFailing()) || (err != nil && sinceFlush >= retryEvery) {
		h.flushedAt = now
		h.setFailure(&h.problems.writing, h.flush(now))
	} else if err != nil {
		h.setFailure(&h.problems.writing, err)
	}
}

// keepUnflushed needs h.mu.
func (h *History) keepUnflushed(records *batch) {
	newest := h.unflushed[len(h.unflushed)-1]
	if h.problems.writing != nil && newest.bytes > batchBytes {
		newest = newBatch()
		h.unflushed = append(h.unflushed, newest)
	}
	newest.addBatch(records, h.now)
	if len(h.unflushed) > maxBatches {
		dropped := h.unflushed[0]
		h.unflushed[0] = nil
		h.unflushed = h.unflushed[1:]
		// Its own intervals are kept, since they may be those of batches that were dropped before.
		for id, content := range dropped.blocks {
			if id.kind == intervalRecords {
				newest.addRecords(id, content)
			}
		}
		lost := dropped.written
		lost.From -= longestPause
		newest.addInterval(keyOf(), interval{Span: lost, Kind: gapInterval})
	}
}

// flush replaces the journal with segments. It needs h.writing.
func (h *History) flush(now int64) error {
	// Even after a failure, deleting what has expired may make room.
	defer func() {
		select {
		case h.flushed <- struct{}{}:
		default:
		}
	}()
	h.pruneCatalog(now)
	out := h.newSegmentWriters(now)
	for _, id := range blockIDs(h.unflushed) {
		if out.err != nil {
			break
		}
		blocks := unflushedBlocks(h.unflushed, id)
		if id.kind == secondPoints {
			h.flushPoints(out, id.key, blocks)
		} else {
			out.addEvents(id, blocks)
		}
	}
	segments, err := out.finish()
	if err != nil {
		return err
	}
	return h.commit(segments)
}

// flushPoints writes a command's points in every length.
func (h *History) flushPoints(out *segmentWriters, key store.Key, blocks []block) {
	points := out.pointsOf(blocks)
	for _, tier := range tiers {
		points = rollUp(points, tier.step)
		out.addPoints(tier, key, points)
		if tier == tenSecondPoints {
			h.mu.Lock()
			h.catalog.ensureKey(key).Selection.keepBursts(points)
			h.mu.Unlock()
		}
	}
}

// commit saves the catalog, and puts some segments in the place of the unflushed records.
func (h *History) commit(segments []store.Segment) error {
	h.mu.Lock()
	catalog, first := h.catalog.encode(), h.entries.encode(entry{State: h.state}, newBatch())
	h.mu.Unlock()
	if err := h.store.SaveCatalog(catalog); err != nil {
		h.store.Discard(segments)
		return err
	}
	return h.store.Commit(segments, first, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.unflushed = []*batch{newBatch()}
	})
}

func (h *History) pruneCatalog(now int64) {
	h.mu.Lock()
	defer h.publishAndUnlock()
	if h.store == nil {
		h.state.Clock.Time = now
	}
	h.catalog.prune(now, min(now, h.state.Clock.Time)-h.config.retention(), h.places)
}
