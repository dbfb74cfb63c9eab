package breaker

import (
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// window is a rolling window of buckets, the one being filled included. It moves only when
// it is used, and makes a bucket only when something happens in it. Its owner locks it.
type window struct {
	length  time.Duration
	endsAt  time.Duration // of the newest bucket
	newest  int
	buckets []*bucket
	// dropped is the counts of the bucket that was last to leave.
	dropped [metrics.NumRates]int64
	health  health
}

type bucket struct {
	counts [metrics.NumEvents]int64
	health health
	peak   int64
	// Most calls have one time for both the function and the whole call, and are recorded once.
	both, functionOnly, totalOnly metrics.Recorder
}

// health is what the circuit judges by. Unlike the counts, it starts anew when the circuit closes.
type health struct{ requests, errors int64 }

func (h *health) add(requests, errors int64) {
	h.requests += requests
	h.errors += errors
}

// resize empties the window if its settings have changed.
func (w *window) resize(ls layers, now time.Duration) {
	length, buckets := ls.duration(windowLength), int(ls.count(windowBuckets))
	if length != w.length || buckets != len(w.buckets) {
		*w = window{length: length, buckets: make([]*bucket, buckets)}
		w.endsAt = now + w.width()
	}
}

func (w *window) width() time.Duration { return w.length / time.Duration(len(w.buckets)) }

// advance drops the buckets that are too old at now.
func (w *window) advance(now time.Duration) {
	if now < w.endsAt {
		return
	}
	steps := (now-w.endsAt)/w.width() + 1
	w.endsAt += steps * w.width()
	for range min(steps, time.Duration(len(w.buckets)+1)) {
		w.newest = (w.newest + 1) % len(w.buckets)
		clear(w.dropped[:])
		if b := w.buckets[w.newest]; b != nil {
			copy(w.dropped[:], b.counts[:])
			w.health.add(-b.health.requests, -b.health.errors)
			w.buckets[w.newest] = nil
		}
	}
}

func (w *window) current() *bucket {
	if w.buckets[w.newest] == nil {
		w.buckets[w.newest] = new(bucket)
	}
	return w.buckets[w.newest]
}

func (w *window) notePeak(active int64) {
	if active > 0 {
		b := w.current()
		b.peak = max(b.peak, active)
	}
}

func (w *window) addHealth(requests, errors int64) {
	w.current().health.add(requests, errors)
	w.health.add(requests, errors)
}

func (w *window) resetHealth() {
	w.health = health{}
	for _, b := range w.buckets {
		if b != nil {
			b.health = health{}
		}
	}
}

// describe fills in a series from a window that has been advanced to now.
func (w *window) describe(series *metrics.Series, now time.Duration) {
	series.Settings.Include(metrics.WindowMillis, millis(w.length))
	function, total := make([]*metrics.Recorder, 0, 20), make([]*metrics.Recorder, 0, 20)
	empty, timesDiffer := true, false
	for _, b := range w.buckets {
		if b == nil {
			continue
		}
		for i, n := range &b.counts {
			series.Counts[i] += n
			empty = empty && n == 0
		}
		series.Counts[metrics.PeakActive] = max(series.Counts[metrics.PeakActive], b.peak)
		function, total = append(function, &b.both, &b.functionOnly), append(total, &b.both, &b.totalOnly)
		timesDiffer = timesDiffer || !b.functionOnly.Empty() || !b.totalOnly.Empty()
	}
	if empty {
		return
	}
	series.Histogram = metrics.Collect(function...)
	series.Total = series.Histogram
	if timesDiffer {
		series.Total = metrics.Collect(total...)
	}
	// The newest bucket is only partly filled, so the counts alone would make a steady load
	// look up to a tenth lighter than it is. The dropped bucket makes up the missing part.
	missing := min(1, float64(w.endsAt-now)/float64(w.width()))
	for c := range metrics.NumRates {
		series.Rates.Set(c, float64(series.Counts[c])+missing*float64(w.dropped[c]), w.length)
	}
}

// millis rounds up, so that a short timeout does not read as none.
func millis(d time.Duration) int64 { return int64((d + time.Millisecond - 1) / time.Millisecond) }

func micros(d time.Duration) uint32 {
	return uint32(min(uint64(d+time.Microsecond/2)/uint64(time.Microsecond), metrics.MaxValue))
}
