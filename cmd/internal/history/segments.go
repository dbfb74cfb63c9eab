package history

import (
	"bytes"
	"maps"
	"slices"

	"github.com/fusebox/fusebox/cmd/internal/history/store"
)

// segmentWriters sorts records into a new segment for each kind and window. Within a kind, keys must come
// in rising order. The first error stops it, and finish returns that.
type segmentWriters struct {
	store *store.Store
	stage int
	// thinnedBefore keeps a late delta from making a point of which the rest has been deleted.
	thinnedBefore map[string]int64
	encoders      map[window]*encoder
	points        []Point
	err           error
}

type window struct {
	kind     *kind
	from, to int64
}

func (h *History) newSegmentWriters(now int64) *segmentWriters {
	h.mu.Lock()
	defer h.mu.Unlock()
	// A time far ahead comes from a clock that was wrong.
	maps.DeleteFunc(h.state.ThinnedBefore, func(_ string, before int64) bool { return before > now+minute })
	return &segmentWriters{store: h.store, thinnedBefore: maps.Clone(h.state.ThinnedBefore), encoders: map[window]*encoder{}}
}

func (k *kind) windowAt(second int64) window {
	return window{k, floor(second, k.window), floor(second, k.window) + k.window}
}

// encoderFor returns nil after an error.
func (s *segmentWriters) encoderFor(w window) *encoder {
	if s.encoders[w] == nil && s.err == nil {
		generation := s.store.Generation()
		var writer *store.Writer
		writer, s.err = s.store.Create(store.Segment{Kind: w.kind.name, From: w.from, To: w.to, First: generation, Last: generation, Stage: s.stage})
		if s.err == nil {
			s.encoders[w] = &encoder{base: w.from, segment: writer}
		}
	}
	return s.encoders[w]
}

// endBlock adds what has been encoded to the segment.
func (e *encoder) endBlock(key store.Key) {
	if len(e.block) > 0 {
		e.segment.Add(key, e.block)
		e.block = e.block[:0]
	}
}

// pointsOf returns the points of some blocks, which are good until the next call.
func (s *segmentWriters) pointsOf(blocks []block) []Point {
	s.points = s.points[:0]
	for _, b := range blocks {
		s.points = b.appendPoints(s.points)
	}
	return s.points
}

// addPoints takes all of a command's points of one tier, oldest first.
func (s *segmentWriters) addPoints(tier *kind, key store.Key, points []Point) {
	for len(points) > 0 {
		w, count := tier.windowAt(points[0].Start), 1
		for count < len(points) && points[count].Start < w.to {
			count++
		}
		if w.to > s.thinnedBefore[tier.name] && s.encoderFor(w) != nil {
			s.encoders[w].points(points[:count])
			s.encoders[w].endBlock(key)
		}
		points = points[count:]
	}
}

// addEvents takes all of a key's transitions or intervals. An interval is placed by its end.
func (s *segmentWriters) addEvents(id blockID, blocks []block) {
	copyEvents(id.kind, blocks, func(second int64) *encoder { return s.encoderFor(id.kind.windowAt(second)) })
	for w, e := range s.encoders {
		if w.kind == id.kind {
			e.endBlock(id.key)
		}
	}
}

// copyEvents encodes each record with the encoder for its second, unless that is nil.
func copyEvents(k *kind, blocks []block, encoderAt func(second int64) *encoder) {
	for _, b := range blocks {
		if k == transitionRecords {
			for t := range b.transitions {
				e := encoderAt(secondOf(t.Micros))
				if e != nil {
					e.transition(&t)
				}
			}
			continue
		}
		for i := range b.intervals {
			e := encoderAt(i.To)
			if e != nil {
				e.interval(&i)
			}
		}
	}
}

// finish returns the segments, or leaves none behind. It can then be used again.
func (s *segmentWriters) finish() (segments []store.Segment, err error) {
	for _, e := range s.encoders {
		var segment store.Segment
		segment, s.err = e.segment.Finish(s.err)
		segments = append(segments, segment)
	}
	clear(s.encoders)
	if s.err != nil {
		s.store.Discard(segments)
		return nil, s.err
	}
	return segments, nil
}

func compareKeys(a, b store.Key) int { return bytes.Compare(a[:], b[:]) }

// blockIDs returns those that some batches have, in order of key.
func blockIDs(batches []*batch) []blockID {
	ids := map[blockID]bool{}
	for _, b := range batches {
		for id := range b.blocks {
			ids[id] = true
		}
	}
	return slices.SortedFunc(maps.Keys(ids), func(a, b blockID) int { return compareKeys(a.key, b.key) })
}

func unflushedBlocks(batches []*batch, id blockID) (blocks []block) {
	for _, b := range batches {
		blocks = append(blocks, block{content: string(b.blocks[id])})
	}
	return blocks
}

// newestStart returns where the newest of some segments starts, or 0.
func newestStart(segments []store.Segment) (newest int64) {
	for _, s := range segments {
		newest = max(newest, s.From)
	}
	return newest
}
