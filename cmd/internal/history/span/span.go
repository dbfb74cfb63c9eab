// Package span holds sets of moments, such as the seconds in which a circuit was open.
package span

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/fusebox/fusebox/internal/varint"
)

// Span is from From up to To, which it does not include.
type Span struct{ From, To int64 }

// Set is in order, and no two of its spans touch. No method changes the set that it is called on.
type Set []Span

// Of returns the set with one span, or the empty set if to is not after from.
func Of(from, to int64) Set {
	if to <= from {
		return nil
	}
	return Set{{from, to}}
}

// Union returns all that some spans cover. It takes over their memory.
func Union(spans []Span) Set {
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.From, b.From) })
	return Set(spans).joinInto(spans[:0], 0)
}

// With returns the set with more spans.
func (s Set) With(more ...Span) Set { return Union(slices.Concat(s, more)) }

// Join closes the holes that are no longer than some length.
func (s Set) Join(longest int64) Set { return s.joinInto(nil, longest) }

func (s Set) joinInto(joined Set, longest int64) Set {
	for _, next := range s {
		last := len(joined) - 1
		switch {
		case next.To <= next.From:
		case last >= 0 && next.From-joined[last].To <= longest:
			joined[last].To = max(joined[last].To, next.To)
		default:
			joined = append(joined, next)
		}
	}
	return joined
}

// AtMost closes the shortest holes until the set has no more than some number of spans, from 1.
func (s Set) AtMost(spans int) Set {
	if len(s) <= spans {
		return s
	}
	var lengths []int64
	for _, hole := range s.Holes() {
		lengths = append(lengths, hole.To-hole.From)
	}
	slices.Sort(lengths)
	return s.Join(lengths[len(lengths)-spans])
}

// Holes returns what lies between the spans.
func (s Set) Holes() (holes Set) {
	for i := 1; i < len(s); i++ {
		holes = append(holes, Span{s[i-1].To, s[i].From})
	}
	return holes
}

// Within returns the part of the set from one moment up to another.
func (s Set) Within(from, to int64) (part Set) {
	for _, one := range s {
		if max(one.From, from) < min(one.To, to) {
			part = append(part, Span{max(one.From, from), min(one.To, to)})
		}
	}
	return part
}

// Without returns the part of the set that another does not have.
func (s Set) Without(other Set) (rest Set) {
	for _, one := range s {
		for len(other) > 0 && other[0].From < one.To {
			if other[0].From > one.From {
				rest = append(rest, Span{one.From, other[0].From})
			}
			one.From = max(one.From, other[0].To)
			if other[0].To > one.To {
				break
			}
			other = other[1:]
		}
		if one.From < one.To {
			rest = append(rest, one)
		}
	}
	return rest
}

// Overlaps reports whether the set has any moment from one up to another.
func (s Set) Overlaps(from, to int64) bool {
	i, _ := slices.BinarySearchFunc(s, from, func(one Span, from int64) int {
		if one.To <= from {
			return -1
		}
		return 1
	})
	return i < len(s) && s[i].From < to
}

// Length returns the lengths of the spans, added up.
func (s Set) Length() (length int64) {
	for _, one := range s {
		length += one.To - one.From
	}
	return length
}

// Append packs the set, which is short if it lies near base.
func (s Set) Append(b []byte, base int64) []byte {
	b = varint.AppendInt(b, len(s))
	for _, one := range s {
		b = varint.AppendInt(binary.AppendVarint(b, one.From-base), one.To-one.From)
		base = one.To
	}
	return b
}

// Read undoes [Set.Append].
func Read(r *varint.Reader, base int64) (s Set) {
	for range r.IntUpTo(int64(len(r.Rest))) {
		from := base + r.Signed()
		base = from + r.Int()
		s = append(s, Span{from, base})
	}
	return s
}
