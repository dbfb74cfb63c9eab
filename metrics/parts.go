package metrics

import "errors"

// Parts is a [Histogram] taken apart, for sending or storing. docs/formats.md describes
// the two lists.
type Parts struct {
	Samples, Steps []byte
	// The mean is Sum / Summed.
	Sum, Summed int64
	Estimated   bool
}

// Parts takes the histogram apart. Two histograms of the same distribution have equal parts.
func (h *Histogram) Parts() Parts {
	s := h.spread()
	return Parts{[]byte(s.samples), []byte(s.steps), s.sum, s.summed, s.estimated}
}

var errBadParts = errors.New("malformed histogram")

// Histogram checks the parts and puts them together again. Its time and memory grow only
// with their length.
func (p *Parts) Histogram() (Histogram, error) {
	h := Histogram{
		samples: bucketList(p.Samples), steps: bucketList(p.Steps),
		sum: p.Sum, summed: p.Summed, estimated: p.Estimated || len(p.Steps) > 0,
	}
	for bucket, n := range h.samples.all {
		if bucket == numBuckets || n <= 0 || n > MaxCount {
			return Histogram{}, errBadParts
		}
		h.count += n
	}
	var weight, level int64
	from := 0
	for bucket, step := range h.steps.all {
		weight += level * int64(bucket-from)
		from, level = bucket, level+step
		if bucket == numBuckets || level < 0 || level > MaxCount*sampleWeight {
			return Histogram{}, errBadParts
		}
	}
	weight += level * int64(numBuckets-from)
	h.count += weight / sampleWeight
	if weight%sampleWeight != 0 || h.count > MaxCount ||
		h.sum < 0 || h.summed < 0 || h.summed > MaxCount {
		return Histogram{}, errBadParts
	}
	return h, nil
}
