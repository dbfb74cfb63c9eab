// Package varint writes and reads the fields of Fusebox's binary formats: numbers as varints, and
// texts with their length first.
package varint

import (
	"encoding/binary"
	"math"
)

// AppendInt appends a number that is not negative.
func AppendInt[N ~int | ~int64](b []byte, n N) []byte { return binary.AppendUvarint(b, uint64(n)) }

// AppendText appends a text's length, and then its bytes.
func AppendText[T ~string | ~[]byte](b []byte, text T) []byte {
	return append(AppendInt(b, len(text)), text...)
}

// Reader reads fields from the front of a string. After a field that is cut short or out of range it
// has Failed and gives only zeros, so a caller need check only once.
type Reader struct {
	Rest   string
	Failed bool
}

// More reports whether anything is left to read.
func (r *Reader) More() bool { return r.Rest != "" }

// Fail marks the input as malformed.
func (r *Reader) Fail() { r.Rest, r.Failed = "", true }

// Uint reads what [binary.AppendUvarint] wrote.
func (r *Reader) Uint() (n uint64) {
	for i := range min(len(r.Rest), binary.MaxVarintLen64) {
		b := r.Rest[i]
		n |= uint64(b&0x7f) << (7 * i)
		if b < 0x80 {
			r.Rest = r.Rest[i+1:]
			return n
		}
	}
	r.Fail()
	return 0
}

// IntUpTo reads what [AppendInt] wrote, and fails if that is above a limit.
func (r *Reader) IntUpTo(limit int64) int64 {
	n := r.Uint()
	if n > uint64(limit) || limit < 0 {
		r.Fail()
		return 0
	}
	return int64(n)
}

// Int reads what [AppendInt] wrote.
func (r *Reader) Int() int64 { return r.IntUpTo(math.MaxInt64) }

// Signed reads what [binary.AppendVarint] wrote.
func (r *Reader) Signed() int64 {
	n := r.Uint()
	return int64(n>>1) ^ -int64(n&1)
}

// Text reads what [AppendText] wrote. The result shares the input's memory.
func (r *Reader) Text() string {
	length := r.Uint()
	if length > uint64(len(r.Rest)) {
		r.Fail()
		return ""
	}
	text := r.Rest[:length]
	r.Rest = r.Rest[length:]
	return text
}
