package testkit

import (
	"iter"
	"slices"
	"time"

	"github.com/fusebox/fusebox/internal/wire/native"
	"github.com/fusebox/fusebox/metrics"
)

// Reporter is a sender whose state and deltas a test sets.
type Reporter struct {
	State metrics.Snapshot
	// All is every delta so far. Each is one position further.
	All []*metrics.Delta
	// Skew is how far the sender's clock is ahead.
	Skew time.Duration
}

// Report returns all of the state.
func (r *Reporter) Report(metrics.Position, metrics.Extent) *metrics.Report {
	report := &metrics.Report{Snapshot: r.State, Complete: true, Position: metrics.Position{Log: 1, At: 1 + int64(len(r.All))}, Now: time.Now().Add(r.Skew)}
	report.Through = report.Now
	return report
}

// Changed never tells of a change.
func (*Reporter) Changed() <-chan struct{} { return nil }

// Deltas yields those between two positions.
func (r *Reporter) Deltas(after, until metrics.Position) iter.Seq[*metrics.Delta] {
	return slices.Values(r.All[max(1, after.In(1))-1 : until.At-1])
}

// NativeEvents returns what a reader is sent first, by a sender with some state and deltas.
func NativeEvents(state *metrics.Snapshot, deltas ...*metrics.Delta) (events []byte) {
	stream := native.NewStream(&Reporter{State: *state, All: deltas})
	stream.Next()
	_, _ = stream.CatchUp(metrics.Position{}, func(more []byte) error { // It fails only if this does.
		events = append(events, more...)
		return nil
	})
	return events
}

// Delta returns the calls of some series on one instance, in the whole second that a time is in.
func Delta(origin uint64, at time.Time, series ...metrics.Series) *metrics.Delta {
	var entries metrics.DeltaBuilder
	for i := range series {
		entries.Add(series[i].Key, metrics.Entry{Tally: series[i].Tally()})
	}
	from := at.Unix() * metrics.MicrosPerSecond
	return entries.Finish(&metrics.Delta{Second: at.Unix(), Covers: []metrics.Cover{{Origin: origin, From: from, To: from + metrics.MicrosPerSecond}}})
}
