package history

import (
	"bytes"
	"maps"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
)

// Points returns a command's points between two times, oldest first, from the finest tier that
// reaches back far enough. A stretch without figures has no point.
func (h *History) Points(cluster, command string, from, to time.Time) (points []Point, step time.Duration, err error) {
	t := tiers[slices.IndexFunc(tiers[:], func(t tier) bool { return time.Since(from) <= t.kept })]
	wanted, first, last := idOf(cluster, command), timeKey(from.Truncate(t.step)), timeKey(to.Add(time.Millisecond))
	// A later record for one time is a point that has grown since.
	byTime := map[int64]Point{}
	take := func(key, value []byte) {
		if bytes.HasSuffix(key, wanted[:]) && bytes.Compare(key, first) >= 0 && bytes.Compare(key, last) < 0 {
			p := Point{Time: timeOf(key)}
			p.code(reader(value))
			byTime[p.Time.Unix()] = p
		}
	}
	err = h.scan(t.bucket, &wanted, take, func(c *bolt.Cursor) {
		// Each time has a record for every command, so the cursor hops from time to time.
		key, _ := c.Seek(first)
		for key != nil && bytes.Compare(key, last) < 0 {
			at := timeOf(key)
			take(c.Seek(recordKey(at, wanted)))
			key, _ = c.Seek(timeKey(at.Add(time.Millisecond)))
		}
	})
	return slices.SortedFunc(maps.Values(byTime), func(a, b Point) int { return a.Time.Compare(b.Time) }), t.step, err
}

// scan reads the store, and then passes take what has not reached it yet.
func (h *History) scan(bucket []byte, unfinished *id, take func(key, value []byte), stored func(*bolt.Cursor)) (err error) {
	h.writing.Lock()
	h.mu.Lock()
	s, recent := h.store, slices.Clip(h.unwritten)
	if unfinished != nil && h.unfinished[*unfinished] != nil {
		recent = slices.Concat(recent, unfinishedRecords(*unfinished, h.unfinished[*unfinished]))
	}
	h.mu.Unlock()
	h.writing.Unlock()
	if s != nil {
		err = s.read(bucket, stored)
	}
	for _, r := range recent {
		if bytes.Equal(r.bucket, bucket) {
			take(r.key, r.value)
		}
	}
	return err
}

// Filter chooses transitions. An empty name matches any.
type Filter struct {
	Cluster, Command string
	From, To         time.Time
	Limit            int
}

// Transitions returns the newest transitions that match, newest first, and whether there are more.
func (h *History) Transitions(f Filter) (found []Transition, more bool, err error) {
	byKey := map[string]Transition{}
	take := func(key, value []byte) {
		var t Transition
		t.code(reader(value))
		t.At = timeOf(key)
		if (f.Cluster == "" || t.Cluster == f.Cluster) && (f.Command == "" || t.Command == f.Command) && !t.At.Before(f.From) && !t.At.After(f.To) {
			byKey[string(key)] = t
		}
	}
	err = h.scan(transitionsBucket, nil, take, func(c *bolt.Cursor) {
		key, value := c.Seek(timeKey(f.To.Add(time.Millisecond)))
		if key == nil {
			key, value = c.Last()
		}
		for ; key != nil && !timeOf(key).Before(f.From) && len(byKey) <= f.Limit; key, value = c.Prev() {
			take(key, value)
		}
	})
	found = slices.SortedFunc(maps.Values(byKey), newestFirst)
	return found[:min(len(found), f.Limit)], len(found) > f.Limit, err
}
