package history

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fusebox/fusebox/cmd/internal/history/span"
	"github.com/fusebox/fusebox/cmd/internal/history/store"
)

// maxPoints is the most that a query returns, unless even the longest step gives more.
const maxPoints = 1500

// Series is one command's history over a range. Its times are Unix seconds.
type Series struct {
	// Step is the length of each point, in seconds.
	Step int64
	// Points is oldest first. A step without figures has none.
	Points []Point
	// Hosts has the worst of those that erred or were slow in the points, and MoreHosts at least how many others did.
	Hosts     []Host
	MoreHosts int64
	// Gaps is when some of the cluster's calls may have been missed, and Missing when a source did not
	// report. Both are in order of their start.
	Gaps, Missing []InstanceSpan
	// Reported is when there were figures, Open when the circuit was open on some host, and Downtime when
	// the dashboard did not run.
	Reported, Open, Downtime span.Set
}

// InstanceSpan is a span that is about one instance, or about none in particular if that is empty.
type InstanceSpan struct {
	span.Span
	Instance string
}

// seriesQuery is one call of [History.Series].
type seriesQuery struct {
	*view
	cluster, command store.Key
	// The range is from up to to. through is where the cluster's complete seconds end.
	from, to, through, now int64
	thinnedBefore          map[string]int64
	unflushed              []Point
	intervals              []interval
}

// Series returns the points whose steps overlap a range, in the shortest step that is kept for all of it.
func (h *History) Series(cluster, command string, from, to time.Time) (series *Series, err error) {
	q := &seriesQuery{cluster: keyOf(cluster), command: keyOf(cluster, command), to: to.Unix() + 1, through: math.MaxInt64, now: time.Now().Unix()}
	q.from = max(from.Unix(), q.now-h.config.retention())
	err = h.withView(func(v *view) {
		q.view = v
		h.takeUnflushed(q, cluster, command)
		series = q.run(q.to - from.Unix())
	})
	return series, err
}

// takeUnflushed gives a query all that it needs from memory.
func (h *History) takeUnflushed(q *seriesQuery, cluster, command string) {
	h.mu.Lock()
	points := unflushedBlocks(h.unflushed, blockID{secondPoints, q.command})
	intervals := slices.Concat(unflushedBlocks(h.unflushed, blockID{intervalRecords, q.cluster}), unflushedBlocks(h.unflushed, blockID{intervalRecords, keyOf()}))
	known, c := h.catalog.byName[commandName{cluster, command}], h.state.Clusters[cluster]
	if known != nil && known.levels.To > known.levels.From {
		q.unflushed = append(q.unflushed, levelsPoint(known.levels.From, known.levels.To, known.levels.Levels))
	}
	if c != nil {
		q.intervals, q.through = c.unsettledIntervals(), cmp.Or(c.through, q.through)
	}
	for _, down := range h.state.Downtime {
		q.intervals = append(q.intervals, interval{Span: down, Kind: downtimeInterval})
	}
	q.thinnedBefore = maps.Clone(h.state.ThinnedBefore)
	h.mu.Unlock()

	for _, b := range points {
		q.unflushed = b.appendPoints(q.unflushed)
	}
	q.unflushed = slices.DeleteFunc(rollUp(q.unflushed, 1), func(p Point) bool { return p.Start >= q.through })
	for _, b := range intervals {
		q.intervals = slices.AppendSeq(q.intervals, b.intervals)
	}
}

func (q *seriesQuery) run(length int64) *Series {
	s := &Series{Step: tenMinutePoints.step}
	var damaged span.Set
	s.Points, damaged = q.points(tenMinutePoints)
	for _, tier := range tiers[:len(tiers)-1] {
		if length > maxPoints*tier.step {
			continue
		}
		finer, finerDamaged := q.points(tier)
		if len(finerDamaged) == 0 && q.standsFor(tier, finer, s.Points) && (len(damaged) == 0 || q.now-q.from <= tier.kept) {
			s.Step, s.Points, damaged = tier.step, finer, nil
			break
		}
	}
	for _, lost := range damaged {
		q.intervals = append(q.intervals, interval{Span: lost, Kind: gapInterval})
	}
	q.addIntervals(s)

	var reported, open []span.Span
	pointers := make([]*Point, len(s.Points))
	for i := range s.Points {
		p := &s.Points[i]
		pointers[i], reported, open = p, append(reported, p.Seconds...), append(open, p.Open...)
	}
	s.Reported, s.Open = span.Union(reported), span.Union(open)
	s.Hosts, s.MoreHosts = addHosts(pointers)
	s.Hosts, s.MoreHosts = worstHosts(s.Hosts, s.MoreHosts, MaxHosts)
	return s
}

// points returns a tier's points in the range, and the windows that are damaged.
func (q *seriesQuery) points(tier *kind) ([]Point, span.Set) {
	from := floor(q.from, tier.step)
	pieces := slices.DeleteFunc(slices.Clone(q.unflushed), func(p Point) bool { return p.Start < q.thinnedBefore[tier.name] })
	damaged := q.read(q.overlapping(tier, from, q.to), func(b block) { pieces = b.appendPoints(pieces) }, q.command)
	points := rollUp(pieces, tier.step)
	for i := range points {
		// The newest seconds lack some hosts' calls, so they would make a rate dip.
		p := &points[i]
		if p.Start+tier.step > q.through {
			p.Seconds, p.Open = p.Seconds.Within(p.Start, q.through), p.Open.Within(p.Start, q.through)
		}
	}
	return slices.DeleteFunc(points, func(p Point) bool { return p.Start < from || p.Start >= q.to || len(p.Seconds) == 0 }), damaged
}

// standsFor reports whether some fine points have every second of the range that the coarsest ones have.
func (q *seriesQuery) standsFor(tier *kind, fine, coarse []Point) bool {
	var needed, present []span.Span
	for i := range coarse {
		seconds := coarse[i].Seconds.Within(q.from, q.to)
		// Format 1 did not say which seconds a point had, so for its points only their age can tell.
		if coarse[i].migrated == nil {
			needed = append(needed, seconds...)
		} else if len(seconds) > 0 && (len(fine) == 0 || q.now-seconds[0].From > tier.kept || seconds[0].From < q.thinnedBefore[tier.name]) {
			return false
		}
	}
	for i := range fine {
		present = append(present, fine[i].Seconds...)
	}
	return len(span.Union(needed).Without(span.Union(present))) == 0
}

// addIntervals gives a series those that overlap its steps, and marks the points that a gap touches.
func (q *seriesQuery) addIntervals(s *Series) {
	from, to := floor(q.from, s.Step), floor(q.to-1, s.Step)+s.Step
	// An interval is stored by its end. One that ends far in the future was made by a clock that was wrong.
	stored := q.overlapping(intervalRecords, from, q.now+minute)
	damaged := q.read(stored, func(b block) { q.intervals = slices.AppendSeq(q.intervals, b.intervals) }, q.cluster, keyOf())
	for _, unknown := range damaged {
		q.intervals = append(q.intervals, interval{Span: unknown, Kind: gapInterval})
	}
	grouped := map[interval][]span.Span{}
	for _, i := range q.intervals {
		if i.From < to && i.To > from {
			group := interval{Kind: i.Kind, Instance: i.Instance}
			grouped[group] = append(grouped[group], i.Span)
		}
	}
	var gaps []span.Span
	for group, spans := range grouped {
		for _, one := range span.Union(spans) {
			switch group.Kind {
			case gapInterval:
				s.Gaps, gaps = append(s.Gaps, InstanceSpan{one, group.Instance}), append(gaps, one)
			case missingInterval:
				s.Missing = append(s.Missing, InstanceSpan{one, group.Instance})
			case downtimeInterval:
				s.Downtime = append(s.Downtime, one)
			}
		}
	}
	for _, list := range [][]InstanceSpan{s.Gaps, s.Missing} {
		slices.SortFunc(list, func(a, b InstanceSpan) int {
			return cmp.Or(cmp.Compare(a.From, b.From), strings.Compare(a.Instance, b.Instance))
		})
	}
	missed := span.Union(gaps)
	for i := range s.Points {
		p := &s.Points[i]
		p.Partial = missed.Overlaps(p.Start, p.Start+s.Step) || (p.migrated != nil && p.migrated.partial)
	}
}
