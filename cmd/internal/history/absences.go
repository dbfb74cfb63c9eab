package history

import (
	"math"
	"slices"
	"strings"

	"github.com/fusebox/fusebox/cmd/internal/history/span"
	"github.com/fusebox/fusebox/metrics"
)

// interval is a span of seconds in which something was amiss.
type interval struct {
	span.Span
	Kind intervalKind
	// Instance is empty if it is not about one source.
	Instance string
}

// intervalKind's numbers are stored.
type intervalKind uint8

const (
	gapInterval intervalKind = iota
	missingInterval
	downtimeInterval
)

// staleWithin bounds how long a source can have been silent when it is found to be missing.
const staleWithin = 30

// absence is a time in which a source was missing, or the dashboard was down. It is kept until no catch-up
// can come for it, since until then its gap may shrink.
type absence struct {
	span.Span
	// Instance is the source. It is empty for the dashboard, and for a part of the fleet that has no id.
	Instance          string
	IsDowntime, Ended bool
	// Age is for how long the dashboard has run since it ended.
	Age int64
	// IsHost means that covers have come under the source's own id. Otherwise it may be a turbine, and
	// its hosts are not known.
	IsHost bool
	// AfterGoodbye means that it began when the host stopped cleanly, so that there were no calls to miss.
	AfterGoodbye bool
	// Gap is what no catch-up has covered.
	Gap span.Set
}

// missingSources returns the ids of those that a rollup lacks. It may be nil.
func missingSources(rollup *metrics.Snapshot) map[string]bool {
	if rollup == nil {
		return nil
	}
	missing := make(map[string]bool, len(rollup.Missing))
	for _, id := range rollup.Missing {
		missing[id] = true
	}
	if len(missing) == 0 && (rollup.Partial || rollup.MissingHosts > 0) {
		missing[""] = true
	}
	return missing
}

// noteMissing begins, extends and ends absences.
func (c *cluster) noteMissing(missing map[string]bool, byInstance map[string][]*origin, now int64) {
	for _, a := range c.Absences {
		switch {
		case a.Ended:
		case missing[a.Instance]:
			a.Gap, a.To = a.Gap.With(span.Span{From: a.To, To: now + 1}), max(a.To, now+1)
			delete(missing, a.Instance)
		default:
			a.Ended = true
			// A catch-up may come a moment before the sample that says that its source is back.
			if !a.IsHost {
				a.Gap = a.Gap.Without(span.Union(slices.Concat(c.arrivals[:]...)))
			}
		}
	}
	if len(missing) == 0 {
		return
	}
	anySilentSince := silentSince(c.Origins, now)
	for id := range missing {
		from := anySilentSince
		own := byInstance[id]
		if len(own) > 0 {
			from = silentSince(map[uint64]*origin{0: own[len(own)-1]}, now)
		}
		c.Absences = append(c.Absences, &absence{From: now, To: now + 1, Instance: strings.Clone(id), Gap: span.Of(from, now+1)})
	}
}

// silentSince returns when the first of some origins that have lately stopped was last heard, or else now.
// A source that hangs is missing only some seconds after that.
func silentSince(origins map[uint64]*origin, now int64) int64 {
	since := now
	for _, o := range origins {
		if !o.Left && !o.Replaced && o.Silence > 1 && o.Silence <= staleWithin {
			since = min(since, max(secondOf(o.Heard), now-staleWithin))
		}
	}
	return since
}

// shrinkGaps takes from each absence what has been caught up. Whatever that leaves out of one origin is a
// hole in its covers, and so a gap of its own.
func (c *cluster) shrinkGaps(byInstance map[string][]*origin) {
	for _, a := range c.Absences {
		for i, o := range byInstance[a.Instance] {
			if i == 0 {
				// It was taken for a turbine if it was new, and so blamed for the silence of others.
				a.Gap = a.Gap.Within(min(a.From, secondOf(o.First)), math.MaxInt64)
			}
			a.IsHost, a.Gap = true, a.Gap.Without(span.Set{secondsOf(o.First, o.Heard)})
			a.noteGoodbye(o)
		}
		if a.Ended && !a.IsHost {
			a.Gap = a.Gap.Without(c.arrivals[0])
		}
		// A rollup may stay partial for a while after its catch-up has come, so here it is the hosts that tell.
		if a.Ended && a.Instance == "" && !a.IsDowntime && a.To-a.From < pastBacklog && c.hearsAllOrigins() {
			a.Gap = nil
		}
	}
}

// noteGoodbye takes each of the host's origins in turn, oldest first.
func (a *absence) noteGoodbye(o *origin) {
	switch first, last := secondOf(o.First), secondOf(o.Heard); {
	case o.Left && last <= a.From+1 && last >= a.From-silentAfter:
		a.AfterGoodbye = true
	case last > a.From+1 && first <= a.To-minute:
		// The host is back with a full backlog, so it may have run unseen for longer than that.
		a.AfterGoodbye = false
	}
}

func (c *cluster) hearsAllOrigins() bool {
	for _, o := range c.Origins {
		if len(o.tail()) > 0 {
			return false
		}
	}
	return true
}

func (a *absence) intervals() (list []interval) {
	if a.Instance != "" {
		list = append(list, interval{a.Span, missingInterval, a.Instance})
	}
	if a.AfterGoodbye {
		return list
	}
	for _, gap := range a.Gap {
		list = append(list, interval{gap, gapInterval, a.Instance})
	}
	return list
}

// settleAbsences stores those that can no longer change.
func (r *recording) settleAbsences(c *cluster) {
	c.Absences = slices.DeleteFunc(c.Absences, func(a *absence) bool {
		if a.Age <= settleAfter {
			return false
		}
		for _, i := range a.intervals() {
			r.records.addInterval(c.key, i)
		}
		return true
	})
}

// unsettledIntervals returns the cluster's intervals that are not stored, as they stand.
func (c *cluster) unsettledIntervals() (list []interval) {
	for _, a := range c.Absences {
		list = append(list, a.intervals()...)
	}
	for _, o := range c.Origins {
		for _, hole := range o.holes() {
			list = append(list, interval{secondsOf(hole.From, hole.To), gapInterval, o.Instance})
		}
		for _, tail := range o.tail() {
			list = append(list, interval{tail, gapInterval, o.Instance})
		}
	}
	return list
}

// noteDowntime takes the time since the last write for one in which the dashboard saw nothing.
func (s *state) noteDowntime(now int64) {
	down := span.Span{From: s.Written, To: max(now, s.Written+1)}
	s.Downtime = s.Downtime.With(down)
	for _, c := range s.Clusters {
		for _, a := range c.Absences {
			a.Ended = true
		}
		if c.Live {
			c.noteDowntime(down)
		}
		for _, o := range c.Origins {
			if o.Silence < silentAfter {
				o.UnseenUntil = down.To
			}
		}
	}
}

func (c *cluster) noteDowntime(down span.Span) {
	c.Absences = append(c.Absences, &absence{Span: down, IsDowntime: true, Ended: true, Gap: span.Set{down}})
}

// dropFuture is for a clock that has been set back. While it was ahead, all the time between looked missed.
func (s *state) dropFuture(now int64) {
	s.Downtime = s.Downtime.Within(0, now)
	for _, c := range s.Clusters {
		c.Absences = slices.DeleteFunc(c.Absences, func(a *absence) bool {
			a.To, a.Gap = min(a.To, now), a.Gap.Within(0, now)
			return a.From >= now
		})
		for _, o := range c.Origins {
			o.UnseenUntil, o.First, o.Heard = min(o.UnseenUntil, now), min(o.First, now*metrics.MicrosPerSecond), min(o.Heard, now*metrics.MicrosPerSecond)
		}
		c.sampled, c.LevelsWritten = nil, 0
	}
}
