package metrics

import (
	"encoding/binary"
	"math/bits"
)

// MaxValue is the largest value that a histogram tells apart: 71 minutes in microseconds.
// Larger ones count as this.
const MaxValue = 1<<32 - 1

// The layout is HdrHistogram's for two significant digits: one bucket for each value below
// 256, then 128 for each doubling. The library keeps its indexes private, and they are what
// makes merging and the wire format cheap; a test holds the two layouts together.
const (
	significantDigits = 2
	numBuckets        = 128 * 26
)

func bucketOf(value int64) int {
	v := uint64(max(0, min(value, MaxValue)))
	shift := max(0, bits.Len64(v)-8)
	return shift<<7 + int(v>>shift)
}

// valueOf returns the roundest value in a bucket. Any value in it is as true as another,
// and this one claims no false precision: 10 ms reads back as 10 ms, not as 10.047.
func valueOf(bucket int) int64 {
	shift := max(0, bucket>>7-1)
	low := int64(bucket-shift<<7) << shift
	high := low + 1<<shift - 1
	value := high
	for step := int64(10); step <= high && high/step*step >= low; step *= 10 {
		value = high / step * step
	}
	return value
}

// A bucketList holds a number for some buckets, in rising order, as pairs of varints: the
// distance from the bucket before, and the number, zigzag-coded. It is a string so that
// copies can share it.
type bucketList string

// pairAt decodes the pair at an offset, and returns the offset of the next. A flaw gives a gap of 0.
func (l bucketList) pairAt(at int) (gap, zigzag uint64, next int) {
	if at+1 < len(l) && l[at]|l[at+1] < 0x80 {
		return uint64(l[at]), uint64(l[at+1]), at + 2
	}
	rest := []byte(l[at:min(len(l), at+2*binary.MaxVarintLen64)])
	gap, n := binary.Uvarint(rest)
	zigzag, m := binary.Uvarint(rest[max(0, n):])
	if n <= 0 || m <= 0 {
		return 0, 0, len(l)
	}
	return gap, zigzag, at + n + m
}

// all yields each bucket and its number. At a flaw it yields numBuckets, and stops.
func (l bucketList) all(yield func(bucket int, number int64) bool) {
	at, bucket := 0, -1
	for at < len(l) {
		var gap, zigzag uint64
		// This loop is most of a turbine's work on native streams, so the usual pair is decoded without a call.
		if at+1 < len(l) && l[at]|l[at+1] < 0x80 {
			gap, zigzag, at = uint64(l[at]), uint64(l[at+1]), at+2
		} else {
			gap, zigzag, at = l.pairAt(at)
		}
		bucket += int(gap)
		if gap-1 >= numBuckets || bucket >= numBuckets {
			bucket, at = numBuckets, len(l)
		}
		if !yield(bucket, unzigzag(zigzag)) {
			return
		}
	}
}

func unzigzag(n uint64) int64 { return int64(n>>1) ^ -int64(n&1) }

// cursor walks a list that has no flaw, beside another. Past the end, bucket is numBuckets.
type cursor struct {
	list       bucketList
	at, bucket int
	number     int64
}

func (l bucketList) first() cursor {
	c := cursor{list: l, bucket: -1}
	c.next()
	return c
}

func (c *cursor) next() {
	if c.at == len(c.list) {
		c.bucket = numBuckets
		return
	}
	gap, zigzag, next := c.list.pairAt(c.at)
	c.at, c.bucket, c.number = next, c.bucket+int(gap), unzigzag(zigzag)
}

// bucketSums adds up numbers by bucket. Its work grows with the range of buckets touched, not with
// the size of the table.
type bucketSums struct {
	// One spare bucket takes the end of a run that reaches the top.
	numbers [numBuckets + 1]int64
	// Every bucket that is not 0 is from low up to end, if end is not 0.
	low, end int
	encoded  []byte
}

func (s *bucketSums) touch(low, high int) {
	if s.end == 0 {
		s.low = low
	}
	s.low, s.end = min(s.low, low), max(s.end, high+1)
}

func (s *bucketSums) add(bucket int, n int64) {
	s.numbers[bucket] += n
	s.touch(bucket, bucket)
}

func (s *bucketSums) addList(l bucketList) {
	if l == "" {
		return
	}
	last := 0
	for bucket, n := range l.all {
		s.numbers[bucket] += n
		last = bucket
	}
	s.touch(l.first().bucket, last)
}

// take returns the sums and starts again from none.
func (s *bucketSums) take() bucketList {
	out, previous := s.encoded[:0], -1
	for bucket := s.low; bucket < min(s.end, numBuckets); bucket++ {
		if n := s.numbers[bucket]; n != 0 {
			out = binary.AppendVarint(binary.AppendUvarint(out, uint64(bucket-previous)), n)
			previous = bucket
		}
	}
	clear(s.numbers[s.low:s.end])
	s.low, s.end, s.encoded = 0, 0, out
	return bucketList(out)
}
