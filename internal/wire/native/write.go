package native

import (
	"encoding/binary"

	"github.com/fusebox/fusebox/internal/varint"
	"github.com/fusebox/fusebox/metrics"
)

// An event ends after the record that takes it past one of these sizes. A backlog's are small, since
// a turbine that starts reads one from each instance at the same moment.
const (
	frameEventBytes   = 1 << 20
	backlogEventBytes = 8 << 10
)

// eventWriter collects records, and makes events of them.
type eventWriter struct {
	header header
	names  *nameTable
	// newNames and levels are the bodies of two records that each event has at most one of.
	newNames, levels []byte
	records, events  []byte
	body, entries    []byte
}

func newEventWriter(h header, names *nameTable) *eventWriter {
	return &eventWriter{header: h, names: names}
}

// name returns a name's entry in the table. One that is new is defined in this event.
func (w *eventWriter) name(key metrics.Key) *name {
	n, isNew := w.names.use(key, w.header.frame)
	if isNew {
		w.define(n)
	}
	return n
}

func (w *eventWriter) define(n *name) {
	w.newNames = varint.AppendText(varint.AppendInt(varint.AppendInt(w.newNames, n.number), int(n.key.Kind)), n.key.Name)
}

func (w *eventWriter) writeDelta(d *metrics.Delta) {
	start := d.Second * metrics.MicrosPerSecond
	b := varint.AppendInt(varint.AppendInt(w.body[:0], d.Second), len(d.Covers))
	for i := range d.Covers {
		c, instance := &d.Covers[i], 0
		if c.Instance != "" {
			instance = 1 + w.name(metrics.Key{Kind: instanceKind, Name: c.Instance}).number
		}
		b = varint.AppendInt(binary.AppendUvarint(b, c.Origin), instance)
		b = varint.AppendInt(binary.AppendVarint(b, c.From-start), (c.To-c.From)<<1|metrics.Flag(c.Last))
	}
	b = varint.AppendInt(b, len(d.Transitions))
	for _, t := range d.Transitions {
		command := int64(w.name(metrics.Key{Kind: metrics.Command, Name: t.Command}).number)
		b = varint.AppendInt(varint.AppendInt(b, t.Cover), command<<1|metrics.Flag(t.Open))
		b = binary.AppendVarint(b, t.At.UnixMicro()-start)
	}
	w.entries = w.entries[:0]
	for key, e := range d.All {
		e.Key = w.name(key).number
		w.entries = metrics.AppendEntry(w.entries, &e)
	}
	w.body = varint.AppendText(b, w.entries)
	w.records = appendRecord(w.records, deltaRecord, w.body)
}

// split ends the event if it has reached some size.
func (w *eventWriter) split(size int) {
	if len(w.newNames)+len(w.records)+len(w.levels) >= size {
		w.endEvent(moreFlag)
	}
}

// finish returns all the events.
func (w *eventWriter) finish() []byte {
	w.endEvent(0)
	return w.events
}

func (w *eventWriter) endEvent(flags int64) {
	h := w.header
	h.flags |= flags
	b := h.append(w.body[:0])
	if len(w.newNames) > 0 {
		b = appendRecord(b, namesRecord, w.newNames)
	}
	b = append(b, w.records...)
	if len(w.levels) > 0 {
		b = appendRecord(b, levelsRecord, w.levels)
	}
	w.body, w.events = b, appendEvent(w.events, b)
	w.newNames, w.records, w.levels = w.newNames[:0], w.records[:0], w.levels[:0]
	w.header.part++
}

// nameTable numbers the names that a stream has sent. A number is used again once its name has gone, so
// that a reader's table does not grow with time.
type nameTable struct {
	byKey map[metrics.Key]*name
	// byNumber has nil for each number in free.
	byNumber []*name
	free     []int
}

type name struct {
	key    metrics.Key
	number int
	// usedIn is the last frame that needed the name.
	usedIn int64
	// series is nil for an instance, and for a series that is not in the state.
	series *sentSeries
}

func (t *nameTable) use(key metrics.Key, frame int64) (n *name, isNew bool) {
	n = t.byKey[key]
	if n == nil {
		n, isNew = t.add(key), true
	}
	n.usedIn = frame
	return n, isNew
}

func (t *nameTable) add(key metrics.Key) *name {
	if t.byKey == nil {
		t.byKey = map[metrics.Key]*name{}
	}
	if len(t.free) == 0 {
		t.free, t.byNumber = append(t.free, len(t.byNumber)), append(t.byNumber, nil)
	}
	n := &name{key: key, number: t.free[len(t.free)-1]}
	t.free, t.byKey[key], t.byNumber[n.number] = t.free[:len(t.free)-1], n, n
	return n
}

// dropUnused frees the numbers of the names that no frame from some frame on has needed.
func (t *nameTable) dropUnused(before int64) {
	for number, n := range t.byNumber {
		if n != nil && n.series == nil && n.usedIn < before {
			delete(t.byKey, n.key)
			t.byNumber[number], t.free = nil, append(t.free, number)
		}
	}
}
