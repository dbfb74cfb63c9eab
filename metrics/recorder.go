package metrics

import hdr "github.com/HdrHistogram/hdrhistogram-go"

// Recorder collects measured values for a [Histogram]. Its memory grows with the number of
// different values, and its zero value is ready. It is not safe for concurrent use.
type Recorder struct {
	values *hdr.PackedHistogram
	sum    int64
}

// Record notes that a value was seen n times.
func (r *Recorder) Record(value, n int64) {
	if r.values == nil {
		r.values = hdr.NewPacked(1, MaxValue, significantDigits)
	}
	// The library refuses only values outside its range, which would leave out the worst calls.
	value = max(0, min(value, MaxValue))
	_ = r.values.RecordValues(value, n)
	r.sum += value * n
}

// Reset forgets the values and keeps the memory.
func (r *Recorder) Reset() {
	if r.values != nil {
		r.values.Reset()
	}
	r.sum = 0
}

// Histogram returns the exact histogram of what has been recorded.
func (r *Recorder) Histogram() Histogram {
	if r.values == nil || r.values.TotalCount() == 0 {
		return Histogram{}
	}
	list, previous := make([]byte, 0, 256), -1
	for value, n := range r.values.ForEachBucket {
		if n > 0 {
			list, previous = appendBucket(list, bucketOf(value)-previous, n), bucketOf(value)
		}
	}
	count := r.values.TotalCount()
	return Histogram{samples: bucketList(list), count: count, sum: r.sum, summed: count}
}
