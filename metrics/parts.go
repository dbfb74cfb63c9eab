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
	sample := h.samples.first()
	for ; sample.valid(); sample.next() {
		if sample.number <= 0 || sample.number > MaxCount {
			return Histogram{}, errBadParts
		}
		h.count += sample.number
	}
	var weight, level int64
	step := h.steps.first()
	for step.valid() {
		level += step.number
		if level < 0 || level > MaxCount*sampleWeight {
			return Histogram{}, errBadParts
		}
		from := step.bucket
		step.next()
		weight += level * int64(step.bucket-from)
	}
	h.count += weight / sampleWeight
	if sample.flawed || step.flawed || weight%sampleWeight != 0 || h.count > MaxCount ||
		h.sum < 0 || h.summed < 0 || h.summed > MaxCount {
		return Histogram{}, errBadParts
	}
	return h, nil
}
