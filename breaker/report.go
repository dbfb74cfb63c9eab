package breaker

import (
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// reportLog remembers when reports were made. One that reaches up to now cuts the deltas there for
// all readers, so that two deltas of a registry are either the same or do not overlap.
type reportLog struct {
	// last is the time of the last report, cut or not.
	last atomic.Int64

	// mu protects the fields below, and is held while a report is made. It is taken before Registry.mu.
	mu sync.Mutex
	// cuts is only appended to and cut at the front.
	cuts []time.Duration
	// version is the registry's at the last report, and changedAt is the first report that saw it.
	version   int64
	changedAt time.Duration
}

func (l *reportLog) lastReport() time.Duration { return time.Duration(l.last.Load()) }

// Report returns how the series stand that may have changed since an earlier report's position. It and
// [Registry.Deltas] are what package stream sends.
func (r *Registry) Report(since metrics.Position, extent metrics.Extent) *metrics.Report {
	l := &r.reports
	l.mu.Lock()
	defer l.mu.Unlock()
	after, now := r.timeOf(since), max(r.now().Truncate(time.Microsecond), l.lastReport(), r.transitions.last())+time.Microsecond
	l.last.Store(int64(now))
	at := max(now.Truncate(time.Second), min(after, now))
	if extent == metrics.UpToNow {
		at, l.cuts = now, append(l.cuts, now)
	}
	for len(l.cuts) > 0 && l.cuts[0] < now-metrics.Backlog-time.Second {
		l.cuts = l.cuts[1:]
	}
	all, version := r.allSeries()
	if version != l.version || l.changedAt == 0 {
		l.version, l.changedAt = version, now
	}

	report := &metrics.Report{
		Snapshot: r.heading(), Complete: after < l.changedAt,
		Position: metrics.Position{Log: r.id, At: at.Microseconds()}, Now: r.clock.Epoch.Add(now), Started: r.clock.Epoch,
	}
	report.Through = r.clock.Epoch.Add(at)
	all = slices.DeleteFunc(slices.Clone(all), func(s *series) bool { return !report.Complete && s.window.idleSince.Load() <= int64(after) })
	report.Series = make([]metrics.Series, 0, len(all))
	for _, s := range all {
		s.lockAndFlush(now)
		if !s.window.isIdle() && extent == metrics.UpToNow {
			s.window.cut(now)
		}
		if !s.window.isIdle() && s.window.isEmpty() && s.stopFastPaths() {
			s.window.becomeIdle(now)
		}
		report.Series = s.appendTo(report.Series, now, s.window.isStated())
		s.mu.Unlock()
	}
	return report
}

func (r *Registry) timeOf(p metrics.Position) time.Duration {
	return time.Duration(max(0, min(p.In(r.id), never.Microseconds()))) * time.Microsecond
}

// Deltas yields what happened between the positions of two reports, oldest first, as far as that is
// within the last [metrics.Backlog].
func (r *Registry) Deltas(after, until metrics.Position) iter.Seq[*metrics.Delta] {
	return func(yield func(*metrics.Delta) bool) {
		from, end := r.timeOf(after), r.timeOf(until)
		keys, pieces := r.piecesAfter(from)
		transitions := r.transitions.recent()
		r.reports.mu.Lock()
		cuts := r.reports.cuts
		r.reports.mu.Unlock()
		// This comes last, so that nothing in its range had been dropped when it was looked for.
		from = max(from, (r.now() - metrics.Backlog).Truncate(time.Second))

		var entries []byte
		for from < end {
			to := min(end, from.Truncate(time.Second)+time.Second)
			next, _ := slices.BinarySearch(cuts, from+1)
			if next < len(cuts) {
				to = min(to, cuts[next])
			}
			entries = appendPieces(entries[:0], pieces, from, to)
			d := r.newDelta(from, to)
			d.Keys, d.Entries = keys, string(entries)
			for ; len(transitions) > 0 && transitions[0].at < to; transitions = transitions[1:] {
				t := &transitions[0]
				if t.at >= from {
					d.Transitions = append(d.Transitions, metrics.Transition{Command: t.command, Open: t.open, At: r.clock.Epoch.Add(t.at)})
				}
			}
			if !yield(d) {
				return
			}
			from = to
		}
	}
}

func (r *Registry) newDelta(from, to time.Duration) *metrics.Delta {
	epoch := r.clock.Epoch.UnixMicro()
	cover := metrics.Cover{Origin: r.id, From: epoch + from.Microseconds(), To: epoch + to.Microseconds()}
	return &metrics.Delta{Second: cover.From / metrics.MicrosPerSecond, Covers: []metrics.Cover{cover}}
}

// piecesAfter returns the series that have pieces which end after some time, and those pieces.
func (r *Registry) piecesAfter(t time.Duration) (keys []metrics.Key, pieces [][]piece) {
	all, _ := r.allSeries()
	for _, s := range all {
		if s.window.idleSince.Load() != int64(never) {
			continue
		}
		var own []piece
		s.mu.Lock()
		if s.window.packed != nil {
			own = s.window.packed.pieces
		}
		s.mu.Unlock()
		first := len(own)
		for first > 0 && own[first-1].end > t {
			first--
		}
		if first < len(own) {
			keys, pieces = append(keys, s.key), append(pieces, own[first:])
		}
	}
	return keys, pieces
}

// appendPieces appends an entry for each piece that ends after from and by to, and takes those off the lists.
func appendPieces(entries []byte, pieces [][]piece, from, to time.Duration) []byte {
	for key := range pieces {
		for ; len(pieces[key]) > 0 && pieces[key][0].end <= to; pieces[key] = pieces[key][1:] {
			p := &pieces[key][0]
			if p.end > from {
				entries = metrics.AppendEntry(entries, &metrics.Entry{Key: key, Stated: p.stated, Tally: p.tally})
			}
		}
	}
	return entries
}

// TrackPush makes the registry's reports say that they are being pushed, until done is called. A
// turbine that also follows the service's stream then knows to count it only once. stream.Push and
// package natspush call it for you.
func (r *Registry) TrackPush() (done func()) {
	r.pushers.Add(1)
	return func() { r.pushers.Add(-1) }
}
