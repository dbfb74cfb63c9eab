package history

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/fusebox/fusebox/cmd/internal/history/store"
)

// Maintain deletes what is too old, merges segments, and keeps to the size cap. [History.Run] calls it
// whenever there are new segments.
func (h *History) Maintain(ctx context.Context, at time.Time) {
	h.maintaining.Lock()
	defer h.maintaining.Unlock()
	if h.store == nil {
		return
	}
	now := at.Unix()
	h.mu.Lock()
	h.state.Clock.advance(now)
	clock := h.state.Clock
	h.mu.Unlock()

	var err error
	for _, k := range kinds {
		err = errors.Join(err, h.expire(ctx, k, clock, now), h.mergeKind(ctx, k, now))
	}
	err = errors.Join(err, h.thin(ctx, now))
	h.forgetSelections(now)
	if ctx.Err() == nil {
		h.setFailure(&h.problems.maintaining, err)
	}
}

// Check reads the whole store, so that [History.Problem] knows of any damage.
func (h *History) Check(ctx context.Context) {
	h.maintaining.Lock()
	defer h.maintaining.Unlock()
	if h.store == nil {
		return
	}
	h.store.Check(ctx)
	damaged := h.store.Damaged()
	if len(damaged) > 0 {
		h.log.Warn("history has damaged files; the rest can be read", "folder", h.config.Dir, "files", damaged)
	}
}

// oldestFirst returns a kind's segments, either those of selected seconds or the others.
func (h *History) oldestFirst(k *kind, selected bool) []store.Segment {
	segments := slices.DeleteFunc(h.store.Segments(), func(s store.Segment) bool {
		return s.Kind != k.name || (s.Stage == stageSelected) != selected
	})
	slices.SortFunc(segments, func(a, b store.Segment) int { return cmp.Compare(a.From, b.From) })
	return segments
}

func (h *History) expire(ctx context.Context, k *kind, clock trustedClock, now int64) (err error) {
	err = h.store.Replace(slices.DeleteFunc(h.store.Segments(), func(s store.Segment) bool {
		kept := h.config.retention()
		if k != secondPoints {
			kept = min(kept, k.kept)
		}
		return s.Kind != k.name || clock.age(s.From, s.To, now) <= kept
	}))
	if k != secondPoints {
		return err
	}
	for w, parts := range h.groupSegments(k, k.window) {
		if clock.age(w.from, w.to, now) > k.kept && slices.ContainsFunc(parts, func(s store.Segment) bool { return s.Stage != stageSelected }) {
			err = errors.Join(err, h.selectSeconds(ctx, w, parts))
		}
	}
	return err
}

// selectSeconds deletes a minute of seconds, but for the commands that were in trouble around then.
func (h *History) selectSeconds(ctx context.Context, w window, parts []store.Segment) error {
	wanted := map[store.Key]bool{}
	h.mu.Lock()
	for key, known := range h.catalog.byKey {
		if known.Selection.Seconds.Overlaps(w.from, w.to) {
			wanted[key] = true
		}
	}
	h.mu.Unlock()
	if len(wanted) == 0 {
		return h.store.Replace(parts)
	}
	return h.merge(ctx, w, parts, stageSelected, wanted)
}

// forgetSelections drops those whose seconds have been set apart.
func (h *History) forgetSelections(now int64) {
	oldest := now - secondPoints.kept
	for _, s := range h.oldestFirst(secondPoints, false) {
		oldest = min(oldest, s.From)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, known := range h.catalog.byKey {
		known.Selection.Seconds = known.Selection.Seconds.Within(oldest, math.MaxInt64)
	}
}

func bytesOf(segments []store.Segment) (total int64) {
	for _, s := range segments {
		total += s.Bytes
	}
	return total
}

// thin deletes what is worth least until the store fits. It leaves a fifth of the cap free for the journal,
// the next segments and a merge.
func (h *History) thin(ctx context.Context, now int64) error {
	for h.store.Bytes() > h.config.MaxBytes/5*4 && ctx.Err() == nil {
		k, segments := h.leastWorth()
		if len(segments) == 0 {
			return nil
		}
		w := window{k, segments[0].From, segments[0].To}
		parts := slices.DeleteFunc(h.store.Segments(), func(s store.Segment) bool { return s.Kind != k.name || s.From < w.from || s.To > w.to })
		selects := k == secondPoints && segments[0].Stage != stageSelected
		h.mu.Lock()
		h.state.ThinnedAt = now
		if k.kept == wholeRetention {
			h.state.CutAt = now
		} else {
			h.state.ThinnedBefore[k.name] = max(h.state.ThinnedBefore[k.name], w.to)
		}
		h.mu.Unlock()
		// On a full disk there may be no room to set any seconds apart.
		if selects && (h.selectSeconds(ctx, w, parts) == nil || ctx.Err() != nil) {
			continue
		}
		if err := h.store.Replace(parts); err != nil {
			return err
		}
	}
	return nil
}

// leastWorth returns the segments from which the next to go is the first. Fine points go before coarse
// ones, but neither incidents' seconds nor transitions may crowd out all the rest.
func (h *History) leastWorth() (*kind, []store.Segment) {
	selected, transitions := h.oldestFirst(secondPoints, true), h.oldestFirst(transitionRecords, false)
	if bytesOf(selected) > h.config.MaxBytes/4 {
		return secondPoints, selected
	}
	for _, tier := range tiers[:len(tiers)-1] {
		segments := h.oldestFirst(tier, false)
		if len(segments) > 0 {
			return tier, segments
		}
	}
	if len(selected) > 0 {
		return secondPoints, selected
	}
	if bytesOf(transitions) > h.config.MaxBytes/2 {
		return transitionRecords, transitions
	}
	k, oldest := tenMinutePoints, h.oldestFirst(tenMinutePoints, false)
	for _, other := range []*kind{transitionRecords, intervalRecords} {
		segments := h.oldestFirst(other, false)
		if len(segments) > 0 && (len(oldest) == 0 || segments[0].To <= oldest[0].From) {
			k, oldest = other, segments
		}
	}
	return k, oldest
}
