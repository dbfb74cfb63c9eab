package main

import (
	"iter"
	"math"
	"math/rand/v2"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

const (
	busyCallEvery = 10 * time.Millisecond
	// busyAge is how long a busy service has been running, so that a reader has a whole backlog to catch up on.
	busyAge = time.Hour
)

// busyLoad is what a fleet of busy services sends in the native encoding: commands that each have a pool,
// and a call every busyCallEvery, of which one in fifty fails and falls back. Real registries would take
// more CPU than the machine has.
type busyLoad struct {
	state []metrics.Series
	keys  []metrics.Key
	// entries has some deltas' entries for each number of calls.
	entries [][]string
}

func newBusyLoad(service *randomService) *busyLoad {
	load := new(busyLoad)
	commands := service.Snapshot().Series
	for _, kind := range []metrics.Kind{metrics.Command, metrics.Pool} {
		for _, command := range commands {
			series := metrics.Series{State: command.State}
			series.Kind, series.Group, series.Pool = kind, command.Name, command.Name
			load.state, load.keys = append(load.state, series), append(load.keys, series.Key)
		}
	}
	for calls := range int64(time.Second/busyCallEvery) + 1 {
		var variants []string
		for range max(2, min(distinctFrames, 1000/service.commands)) {
			variants = append(variants, service.entries(calls))
		}
		load.entries = append(load.entries, variants)
	}
	return load
}

func (s *randomService) latency(command int) int64 {
	return int64(float64(5000*(1+command%20)) * math.Exp(s.spread*s.random.NormFloat64()))
}

func (s *randomService) entries(calls int64) string {
	var entries []byte
	for i := range s.commands * int(min(1, calls)) {
		var counts metrics.Counts
		var both, function, total metrics.Recorder
		for range calls {
			took := s.latency(i)
			if s.random.IntN(50) > 0 {
				counts[metrics.Success]++
				both.Record(took, 1)
				continue
			}
			counts[metrics.Failure]++
			counts[metrics.FallbackSuccess]++
			function.Record(took, 1)
			total.Record(took+s.random.Int64N(2000), 1)
		}
		latencies := metrics.Latencies{Both: both.Histogram(), FunctionOnly: function.Histogram(), TotalOnly: total.Histogram()}
		entries = metrics.AppendEntry(entries, &metrics.Entry{Key: i, Tally: metrics.NewTally(&counts, &latencies)})
		entries = metrics.AppendEntry(entries, &metrics.Entry{Key: s.commands + i, Tally: metrics.NewTally(&metrics.Counts{metrics.Executed: calls}, new(metrics.Latencies))})
	}
	return string(entries)
}

// busyService is one instance of a [busyLoad]. Its positions are Unix microseconds.
type busyService struct {
	*busyLoad
	origin   uint64
	onReport func()
	// report is used again, since the stream is done with one before it asks for the next.
	report metrics.Report
}

func (*busyService) Changed() <-chan struct{} { return nil }

func (s *busyService) Snapshot() *metrics.Snapshot {
	return &metrics.Snapshot{Hosts: 1, Series: s.state}
}

func (s *busyService) Report(since metrics.Position, extent metrics.Extent) *metrics.Report {
	now, r := time.Now(), &s.report
	r.Origin, r.Hosts, r.Series = metrics.OriginText(s.origin), 1, append(r.Series[:0], s.state...)
	at := now.UnixMicro()
	if extent == metrics.WholeSeconds {
		at = max(since.At, now.Unix()*metrics.MicrosPerSecond)
	}
	r.Position, r.Now, r.Through, r.Started = metrics.Position{Log: s.origin, At: at}, now, time.UnixMicro(at), now.Add(-busyAge)
	s.onReport()
	tasks := int64(busyAge/busyCallEvery) + now.UnixMilli()/busyCallEvery.Milliseconds()%1e6
	for i := range r.Series {
		series := &r.Series[i]
		series.Levels.Active = rand.Int64N(8)
		if series.Kind == metrics.Pool {
			series.Levels.Workers, series.Totals = series.Levels.Active, metrics.Totals{TasksStarted: tasks, TasksCompleted: tasks - series.Levels.Active}
		}
	}
	return r
}

func (s *busyService) Deltas(after, until metrics.Position) iter.Seq[*metrics.Delta] {
	return func(yield func(*metrics.Delta) bool) {
		callEvery := busyCallEvery.Microseconds()
		for from := max(after.In(s.origin), until.At-metrics.Backlog.Microseconds()); from < until.At; {
			second := from / metrics.MicrosPerSecond
			to := min(until.At, (second+1)*metrics.MicrosPerSecond)
			variants := s.entries[to/callEvery-from/callEvery]
			d := &metrics.Delta{Second: second, Covers: []metrics.Cover{{Origin: s.origin, From: from, To: to}}, Keys: s.keys, Entries: variants[rand.IntN(len(variants))]}
			if !yield(d) {
				return
			}
			from = to
		}
	}
}
