package native

import (
	"iter"
	"slices"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

const (
	// recentSeconds is enough for a reader's rolling window, which ends a little before now.
	recentSeconds = int64(metrics.DefaultWindow/time.Second) + 2
	// largeBacklogBytes is the size past which older deltas are worth a request of their own.
	largeBacklogBytes = 16 << 10
)

// sendBacklog sends one event at a time, so that a large backlog is never in memory at once.
func sendBacklog(h header, deltas iter.Seq[*metrics.Delta], send func([]byte) error) error {
	h.kind = backlogEvent
	began, beganAt := h.now, time.Now()
	var w *eventWriter
	for d := range deltas {
		if w == nil {
			h.now = began + time.Since(beganAt).Microseconds()
			w = newEventWriter(h, new(nameTable))
		}
		w.writeDelta(d)
		if len(w.records) >= backlogEventBytes {
			if err := send(w.finish()); err != nil {
				return err
			}
			w = nil
		}
	}
	if w == nil {
		return nil
	}
	return send(w.finish())
}

func emptyBacklogEvent(h header) []byte {
	h.kind = backlogEvent
	return newEventWriter(h, new(nameTable)).finish()
}

func sendRecentBacklog(h header, deltas iter.Seq[*metrics.Delta], send func([]byte) error) error {
	// A turbine's readers are few, and have few turbines each.
	if h.flags&rollupFlag != 0 {
		return sendBacklog(h, deltas, send)
	}
	firstRecent, olderBytes := h.now/metrics.MicrosPerSecond-recentSeconds, 0
	var older []*metrics.Delta
	err := sendBacklog(h, func(yield func(*metrics.Delta) bool) {
		for d := range deltas {
			if d.Second < firstRecent {
				older, olderBytes = append(older, d), olderBytes+len(d.Entries)
			} else if !yield(d) {
				return
			}
			if olderBytes > largeBacklogBytes {
				older = nil
			}
		}
	}, send)
	switch {
	case err != nil:
		return err
	case olderBytes <= largeBacklogBytes:
		return sendBacklog(h, slices.Values(older), send)
	}
	h.flags, h.through = h.flags|putOffFlag, firstRecent*metrics.MicrosPerSecond
	return send(emptyBacklogEvent(h))
}

// SendOlder sends the deltas that [Stream.CatchUpRecent] has put off: those after a position and before a second.
func SendOlder(from Reporter, since metrics.Position, before int64, send func(events []byte) error) error {
	report := from.Report(since, metrics.WholeSeconds)
	return sendBacklog(newHeader(report), func(yield func(*metrics.Delta) bool) {
		for d := range from.Deltas(since, report.Position) {
			if d.Second >= before || !yield(d) {
				return
			}
		}
	}, send)
}

// Goodbye sends the deltas after some position, and at least one event, for a sender that is about to stop.
// An instance's say that they are its last, unless it has calls running.
func Goodbye(from Reporter, since metrics.Position, send func(events []byte) error) error {
	report := from.Report(since, metrics.UpToNow)
	deltas := slices.Collect(from.Deltas(since, report.Position))
	if len(deltas) == 0 {
		return send(emptyBacklogEvent(newHeader(report)))
	}
	if len(report.Via) == 0 && !HasActiveCalls(report) {
		deltas[len(deltas)-1] = deltas[len(deltas)-1].AsLast()
	}
	return sendBacklog(newHeader(report), slices.Values(deltas), send)
}

// HasActiveCalls reports whether a report is that of an instance with a call running.
func HasActiveCalls(report *metrics.Report) bool {
	return len(report.Via) == 0 && slices.ContainsFunc(report.Series, func(s metrics.Series) bool { return s.Levels.Active > 0 })
}
