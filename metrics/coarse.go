package metrics

// CoarseBins is the number of bins in a coarse distribution. The first four are 64 wide, and then there
// are two for each doubling. History stores them by number.
const CoarseBins = numBuckets / bucketsPerBin

const bucketsPerBin = 64

// CoarseBinStart returns the lowest value of a bin, which is also where the one before it ends.
func CoarseBinStart(bin int) int64 {
	bucket := bin * bucketsPerBin
	shift := max(0, bucket>>7-1)
	return int64(bucket-shift<<7) << shift
}

// Coarse returns how many values are in each bin. They add up to the count, even for an estimate.
func (h *Histogram) Coarse() (bins [CoarseBins]int64) {
	spread := h.spread()
	var weight, placed int64
	for r := range spread.runs() {
		for at, end := r.first, r.first+r.buckets; at < end; {
			bin := at / bucketsPerBin
			next := min(end, (bin+1)*bucketsPerBin)
			weight += r.weight * int64(next-at)
			whole := (weight + sampleWeight/2) / sampleWeight
			bins[bin] += whole - placed
			at, placed = next, whole
		}
	}
	return bins
}
