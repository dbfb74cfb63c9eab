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

// cursor walks a bucketList. Past the end, or at a flaw, bucket is numBuckets.
type cursor struct {
	rest   bucketList
	bucket int
	number int64
	flawed bool
}

func (l bucketList) first() cursor {
	c := cursor{rest: l, bucket: -1}
	c.next()
	return c
}

func (c *cursor) valid() bool { return c.bucket < numBuckets }

func (c *cursor) next() {
	if c.rest == "" {
		c.bucket = numBuckets
		return
	}
	var gap, zigzag uint64
	if len(c.rest) >= 2 && c.rest[0]|c.rest[1] < 0x80 {
		gap, zigzag, c.rest = uint64(c.rest[0]), uint64(c.rest[1]), c.rest[2:]
	} else {
		gap, zigzag = c.uvarint(), c.uvarint()
	}
	if c.flawed || gap == 0 || gap >= uint64(numBuckets-c.bucket) {
		*c = cursor{bucket: numBuckets, flawed: true}
		return
	}
	c.bucket += int(gap)
	c.number = int64(zigzag>>1) ^ -int64(zigzag&1)
}

func (c *cursor) uvarint() uint64 {
	v, n := binary.Uvarint([]byte(c.rest[:min(len(c.rest), binary.MaxVarintLen64)]))
	if n <= 0 {
		c.flawed = true
		return 0
	}
	c.rest = c.rest[n:]
	return v
}

// tally adds up numbers by bucket. Its work grows with the buckets touched, not with the
// size of the table.
type tally struct {
	// One spare bucket takes the end of a run that reaches the top.
	numbers [numBuckets + 1]int64
	touched [numBuckets/64 + 1]uint64
	encoded []byte
}

func (t *tally) add(bucket int, n int64) {
	t.numbers[bucket] += n
	t.touched[bucket>>6] |= 1 << (bucket & 63)
}

func (t *tally) addList(l bucketList) {
	for c := l.first(); c.valid(); c.next() {
		t.add(c.bucket, c.number)
	}
}

// take returns the sums and empties the tally.
func (t *tally) take() bucketList {
	out, previous := t.encoded[:0], -1
	for w, word := range &t.touched {
		for ; word != 0; word &= word - 1 {
			bucket := w<<6 + bits.TrailingZeros64(word)
			if n := t.numbers[bucket]; n != 0 && bucket < numBuckets {
				out = binary.AppendVarint(binary.AppendUvarint(out, uint64(bucket-previous)), n)
				previous = bucket
			}
			t.numbers[bucket] = 0
		}
	}
	clear(t.touched[:])
	t.encoded = out
	return bucketList(out)
}
