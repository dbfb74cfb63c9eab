package breaker

import (
	"math"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

// window is the rolling window of metrics: a ring of buckets, including the one being filled. It
// advances only when it is used, and allocates a bucket only when something happens in it. The lock
// of its command, pool or collapser protects it.
type window struct {
	length  time.Duration
	endsAt  time.Duration // of the newest bucket
	newest  int
	buckets []*bucket
	expired *expiredBuckets // nil until a bucket has left
}

// expiredBuckets is what is kept of the buckets that have left a window.
type expiredBuckets struct {
	totals metrics.Counts
	// lastCounts and lastSpan belong to the bucket that expired last. fillRates needs them.
	lastCounts [metrics.NumRates]int64
	lastSpan   span
}

// span is when a bucket's first and last events came, in 65,535ths of its width.
type span struct{ first, last uint16 }

type bucket struct {
	counts metrics.Counts
	peak   int32
	span   span
	// There are two latencies: the function's, and the total with queueing and the fallback. For most
	// calls they are equal, so they are recorded once, in functionAndTotal.
	functionAndTotal, functionOnly, totalOnly metrics.Recorder
}

// countFallback counts a fallback's outcome, and the error that the caller got if it did not
// succeed. It ignores fallbackPending and noFallbackNeeded.
func (b *bucket) countFallback(outcome metrics.Outcome, times int64) {
	if outcome >= metrics.NumOutcomes {
		return
	}
	b.counts[outcome] += times
	if outcome != metrics.FallbackSuccess && outcome != metrics.ErrorReturned {
		b.counts[metrics.ErrorReturned] += times
	}
}

// recordLatency records an attempt's latencies. If a fallback is still to run, the total is recorded
// after that instead.
func (b *bucket) recordLatency(a *attempt, fallbackPending bool) {
	function := int64(micros(a.latency))
	queued := a.startedAt - a.requestedAt
	switch {
	case fallbackPending:
		b.functionOnly.Record(function, 1)
	case queued != 0:
		b.functionOnly.Record(function, 1)
		b.totalOnly.Record(int64(micros(queued+a.latency)), 1)
	default:
		b.functionAndTotal.Record(function, 1)
	}
}

// resize empties the window if its settings have changed, and reports whether they have.
func (w *window) resize(v *settingValues, now time.Duration) bool {
	length := v.duration(setting.Window)
	buckets := int(v.number(setting.WindowBuckets))
	if length == w.length && buckets == len(w.buckets) {
		return false
	}
	for i := range w.buckets {
		w.drop(i)
	}
	w.forgetLastExpired()
	*w = window{length: length, buckets: make([]*bucket, buckets), expired: w.expired}
	w.endsAt = now + w.bucketWidth()
	return true
}

func (w *window) bucketWidth() time.Duration { return w.length / time.Duration(len(w.buckets)) }

// advance drops the buckets that are too old at now.
func (w *window) advance(now time.Duration) {
	if now < w.endsAt {
		return
	}
	steps := (now-w.endsAt)/w.bucketWidth() + 1
	w.endsAt += steps * w.bucketWidth()
	for range min(steps, time.Duration(len(w.buckets)+1)) {
		w.newest = (w.newest + 1) % len(w.buckets)
		w.forgetLastExpired()
		w.drop(w.newest)
	}
}

func (w *window) drop(i int) {
	b := w.buckets[i]
	if b == nil {
		return
	}
	if w.expired == nil {
		w.expired = new(expiredBuckets)
	}
	for c, n := range &b.counts {
		w.expired.totals[c] += n
	}
	copy(w.expired.lastCounts[:], b.counts[:])
	w.expired.lastSpan = b.span
	w.buckets[i] = nil
}

func (w *window) forgetLastExpired() {
	if w.expired != nil {
		clear(w.expired.lastCounts[:])
	}
}

// position returns how far now is into the newest bucket, in the units of a span.
func (w *window) position(now time.Duration) uint16 {
	return uint16(math.MaxUint16 * max(0, 1-float64(w.endsAt-now)/float64(w.bucketWidth())))
}

// bucketFor returns the newest bucket, with its span widened to include an event at now.
func (w *window) bucketFor(now time.Duration) *bucket {
	b, at := w.current(), w.position(now) // As two statements, this is too large to be inlined.
	b.span = span{min(b.span.first, at), max(b.span.last, at)}
	return b
}

func (w *window) current() *bucket {
	if w.buckets[w.newest] == nil {
		w.buckets[w.newest] = &bucket{span: span{first: math.MaxUint16}}
	}
	return w.buckets[w.newest]
}

func (w *window) notePeak(active int64) {
	if active > 0 {
		b := w.current()
		b.peak = max(b.peak, int32(active))
	}
}

// fillSeries fills in a series from a window that has been advanced to now.
func (w *window) fillSeries(series *metrics.Series, now time.Duration) {
	function, total := make([]*metrics.Recorder, 0, 20), make([]*metrics.Recorder, 0, 20)
	empty := true
	timesDiffer := false
	for _, b := range w.buckets {
		if b == nil {
			continue
		}
		for i, n := range &b.counts {
			series.Counts[i] += n
			empty = empty && n == 0
		}
		series.Levels.PeakActive = max(series.Levels.PeakActive, int64(b.peak))
		function = append(function, &b.functionAndTotal, &b.functionOnly)
		total = append(total, &b.functionAndTotal, &b.totalOnly)
		timesDiffer = timesDiffer || !b.functionOnly.Empty() || !b.totalOnly.Empty()
	}
	w.fillRates(series, now)
	if empty {
		return
	}
	series.Histogram = metrics.Collect(function...)
	series.TotalLatency = series.Histogram
	if timesDiffer {
		series.TotalLatency = metrics.Collect(total...)
	}
}

// fillRates makes up for the newest bucket being only partly filled, which would make a
// steady load look up to a tenth lighter than it is. It adds the events of the bucket that
// left last which are not yet a whole window old, so that each event is in the rate for exactly
// one window.
func (w *window) fillRates(series *metrics.Series, now time.Duration) {
	var lastCounts [metrics.NumRates]int64
	var share float64
	if w.expired != nil {
		lastCounts = w.expired.lastCounts
		first, last := float64(w.expired.lastSpan.first), float64(w.expired.lastSpan.last)
		share = max(0, min(1, (last-float64(w.position(now)))/max(1, last-first)))
	}
	for c := range metrics.NumRates {
		series.Rates.Set(c, float64(series.Counts[c])+share*float64(lastCounts[c]), w.length)
	}
}

// totals returns the events since the window was made.
func (w *window) totals() (counts metrics.Counts) {
	if w.expired != nil {
		copy(counts[:], w.expired.totals[:])
	}
	for _, b := range w.buckets {
		if b != nil {
			for c, n := range &b.counts {
				counts[c] += n
			}
		}
	}
	return counts
}

func micros(d time.Duration) uint32 {
	return uint32(min(uint64(d+time.Microsecond/2)/uint64(time.Microsecond), metrics.MaxValue))
}
