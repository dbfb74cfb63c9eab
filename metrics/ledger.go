package metrics

import (
	"maps"
	"slices"
)

// Ledger remembers which stretches of each instance's life have been counted, so that a delta that
// comes again, by any way, is not. Its zero value is ready, and it is not safe for concurrent use.
type Ledger struct{ origins map[uint64]*ledgerLine }

type ledgerLine struct {
	// counted is in order, and no two of its stretches touch.
	counted []stretch
	// second is that of the newest delta.
	second int64
}

type stretch struct{ from, to int64 }

// maxStretches bounds a line. Past it, the oldest hole is taken for counted.
const maxStretches = 256

// Verdict is what a [Ledger] makes of a delta.
type Verdict uint8

const (
	// New means that none of the delta has been counted.
	New Verdict = iota
	// Repeated means that all of it has.
	Repeated
	// Overlapping means that some of it has. A merged delta cannot be taken apart, so it is left out,
	// and the rest of it is missed unless it comes another way.
	Overlapping
)

// Judge returns the verdict on a delta with some covers.
func (l *Ledger) Judge(covers []Cover) Verdict {
	var someCounted, someNew bool
	for i := range covers {
		c, counted := &covers[i], int64(0)
		line := l.origins[c.Origin]
		if line != nil {
			counted = line.countedOf(c)
		}
		someCounted, someNew = someCounted || counted > 0, someNew || counted < c.To-c.From
	}
	switch {
	case !someCounted:
		return New
	case !someNew:
		return Repeated
	}
	return Overlapping
}

func (line *ledgerLine) countedOf(c *Cover) (micros int64) {
	for _, s := range slices.Backward(line.counted) {
		if s.to <= c.From {
			break
		}
		micros += max(0, min(s.to, c.To)-max(s.from, c.From))
	}
	return micros
}

// Add returns the verdict on a delta, and notes it as counted if that is [New].
func (l *Ledger) Add(d *Delta) Verdict {
	verdict := l.Judge(d.Covers)
	if verdict == New {
		for _, c := range d.Covers {
			l.Note(c.Origin, c.From, c.To, d.Second)
		}
	}
	return verdict
}

// Note notes a stretch of an origin's clock as counted. second is when it ended by ours.
func (l *Ledger) Note(origin uint64, from, to, second int64) {
	if l.origins == nil {
		l.origins = map[uint64]*ledgerLine{}
	}
	line := l.origins[origin]
	if line == nil {
		line = new(ledgerLine)
		l.origins[origin] = line
	}
	line.second = max(line.second, second)
	end := len(line.counted)
	for end > 0 && line.counted[end-1].from > to {
		end--
	}
	start := end
	for start > 0 && line.counted[start-1].to >= from {
		start--
		from, to = min(from, line.counted[start].from), max(to, line.counted[start].to)
	}
	line.counted = slices.Replace(line.counted, start, end, stretch{from, to})
	if len(line.counted) > maxStretches {
		line.counted[1].from = line.counted[0].from
		line.counted = line.counted[1:]
	}
}

// Each gives all that the ledger holds, in the form that [Ledger.Note] takes it back. An origin's
// stretches come together, oldest first.
func (l *Ledger) Each(take func(origin uint64, from, to, second int64)) {
	for origin, line := range l.origins {
		for _, s := range line.counted {
			take(origin, s.from, s.to, line.second)
		}
	}
}

// Forget drops the origins of which nothing has been counted from some second on.
func (l *Ledger) Forget(before int64) {
	maps.DeleteFunc(l.origins, func(_ uint64, line *ledgerLine) bool { return line.second < before })
}

// Len returns how many origins the ledger holds.
func (l *Ledger) Len() int { return len(l.origins) }
