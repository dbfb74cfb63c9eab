package history

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fusebox/fusebox/cmd/internal/history/store"
)

// Transition is a circuit that opened or closed on one instance.
type Transition struct {
	Cursor
	Command, Instance string
	Open              bool
	Reason            Reason
}

// Cursor is a transition's place among all others.
type Cursor struct {
	// Micros is its time, in Unix microseconds. Sequence orders those of one time.
	Micros, Sequence int64
}

func (c Cursor) compare(other Cursor) int {
	return cmp.Or(cmp.Compare(c.Micros, other.Micros), cmp.Compare(c.Sequence, other.Sequence))
}

// String returns the text that [ParseCursor] takes.
func (c Cursor) String() string { return fmt.Sprintf("%d_%d", c.Micros, c.Sequence) }

// ParseCursor undoes [Cursor.String].
func ParseCursor(text string) (c Cursor, ok bool) {
	micros, sequence, _ := strings.Cut(text, "_")
	c.Micros, _ = strconv.ParseInt(micros, 10, 64)
	c.Sequence, _ = strconv.ParseInt(sequence, 10, 64)
	return c, c.String() == text
}

// Filter chooses among a cluster's transitions. An empty Command or Instance, or a nil Open, matches any.
type Filter struct {
	Cluster, Command, Instance string
	Open                       *bool
	// The range includes both ends.
	From, To time.Time
	// Before, unless it is nil, is the last transition of the page before.
	Before *Cursor
	Limit  int
}

func (f *Filter) matches(t *Transition) bool {
	return (f.Command == "" || t.Command == f.Command) && (f.Instance == "" || t.Instance == f.Instance) && (f.Open == nil || t.Open == *f.Open) &&
		t.Micros >= f.From.UnixMicro() && t.Micros <= f.To.UnixMicro() && (f.Before == nil || t.compare(*f.Before) < 0)
}

// Transitions returns the newest transitions that match, newest first, and whether there are more.
func (h *History) Transitions(f Filter) (found []Transition, more bool, err error) {
	key, from, to := keyOf(f.Cluster), max(f.From.Unix(), time.Now().Unix()-h.config.retention()), f.To.Unix()+1
	if f.Before != nil {
		to = min(to, secondOf(f.Before.Micros)+1)
	}
	take := func(b block) {
		for t := range b.transitions {
			if f.matches(&t) && secondOf(t.Micros) >= from {
				found = append(found, t)
			}
		}
		slices.SortFunc(found, func(a, b Transition) int { return b.compare(a.Cursor) })
		found = found[:min(len(found), f.Limit+1)]
	}
	err = h.withView(func(v *view) {
		h.mu.Lock()
		unflushed := unflushedBlocks(h.unflushed, blockID{transitionRecords, key})
		h.mu.Unlock()
		for _, b := range unflushed {
			take(b)
		}
		segments := v.overlapping(transitionRecords, from, to)
		slices.SortFunc(segments, func(a, b store.Segment) int { return cmp.Compare(b.To, a.To) })
		for i, segment := range segments {
			if len(found) > f.Limit && secondOf(found[f.Limit].Micros) >= segment.To {
				return
			}
			v.read(segments[i:i+1], take, key)
		}
	})
	return found[:min(len(found), f.Limit)], len(found) > f.Limit, err
}
