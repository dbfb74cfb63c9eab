package history

import (
	"context"
	"errors"
	"slices"

	"github.com/fusebox/fusebox/cmd/internal/history/store"
)

// maxPieces is how many fresh segments of one window are merged without waiting for it to settle.
const maxPieces = 6

// mergeKind settles each window that no more deltas can come for, and joins settled windows into longer ones.
func (h *History) mergeKind(ctx context.Context, k *kind, now int64) (err error) {
	for w, parts := range h.groupSegments(k, k.window) {
		settled := w.to < now-settleAfter
		switch {
		case settled && (len(parts) > 1 || parts[0].Stage == stageFresh):
			err = errors.Join(err, h.merge(ctx, w, parts, stageSettled, nil))
		case len(parts) >= maxPieces:
			err = errors.Join(err, h.merge(ctx, w, parts, stageFresh, nil))
		}
	}
	for w, parts := range h.groupSegments(k, k.mergedWindow) {
		// Ordinary seconds expire by the minute, so only the selected ones are joined.
		waits := k == secondPoints && slices.ContainsFunc(parts, func(s store.Segment) bool { return s.Stage != stageSelected })
		if len(parts) > 1 && w.to < now-settleAfter && !waits {
			err = errors.Join(err, h.merge(ctx, w, parts, stageSettled, nil))
		}
	}
	return err
}

// groupSegments returns a kind's segments by window, and leaves out those that are longer.
func (h *History) groupSegments(k *kind, length int64) map[window][]store.Segment {
	groups := map[window][]store.Segment{}
	for _, s := range h.store.Segments() {
		w := window{k, floor(s.From, length), floor(s.From, length) + length}
		if s.Kind == k.name && s.To <= w.to {
			groups[w] = append(groups[w], s)
		}
	}
	return groups
}

// merge replaces all the segments of a window with one. If wanted is not nil, it keeps only those keys.
// Damaged segments stay as they are until they expire, so that queries go on marking what is lost.
func (h *History) merge(ctx context.Context, w window, parts []store.Segment, stage int, wanted map[store.Key]bool) error {
	if wanted == nil && slices.ContainsFunc(parts, h.store.IsDamaged) {
		return nil
	}
	var readers []*store.Reader
	var keys []store.Key
	var err error
	for _, part := range parts {
		var r *store.Reader
		r, err = h.store.Read(part)
		if err != nil {
			break
		}
		readers, keys = append(readers, r), append(keys, r.Keys()...)
	}
	slices.SortFunc(keys, compareKeys)
	keys = slices.DeleteFunc(slices.Compact(keys), func(key store.Key) bool { return wanted != nil && !wanted[key] })
	var merged []store.Segment
	if err == nil && len(keys) > 0 {
		merged = []store.Segment{store.Merged(parts, w.from, w.to, stage)}
		merged[0], err = h.writeMerged(ctx, w.kind, merged[0], readers, keys)
	}
	for _, r := range readers {
		r.Close()
	}
	switch {
	case err == nil:
		return h.store.Replace(parts, merged...)
	case !errors.Is(err, store.ErrDamaged):
		return err
	case wanted != nil:
		return h.store.Replace(parts) // They have expired, and coarser points stand for them.
	}
	return nil
}

func (h *History) writeMerged(ctx context.Context, k *kind, merged store.Segment, readers []*store.Reader, keys []store.Key) (store.Segment, error) {
	writer, err := h.store.Create(merged)
	if err != nil {
		return merged, err
	}
	e := &encoder{base: merged.From, segment: writer}
	blocks := make([]block, len(readers))
	var pieces []Point
	for _, key := range keys {
		err = ctx.Err()
		for i := 0; i < len(readers) && err == nil; i++ {
			blocks[i].segment = readers[i]
			blocks[i].content, err = readers[i].Block(key)
		}
		if err != nil {
			break
		}
		if k.step == 0 {
			copyEvents(k, blocks, func(int64) *encoder { return e })
			e.endBlock(key)
			continue
		}
		pieces = pieces[:0]
		for _, b := range blocks {
			pieces = b.appendPoints(pieces)
		}
		points := rollUp(pieces, k.step)
		for i := 0; i < len(points) && merged.Stage != stageFresh; i++ {
			points[i].settle()
		}
		e.points(points)
		e.endBlock(key)
	}
	return writer.Finish(err)
}
