package native

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"iter"
	"sync"
	"time"
	"unique"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/internal/varint"
	"github.com/fusebox/fusebox/internal/wire"
	"github.com/fusebox/fusebox/metrics"
)

var (
	errMalformed = errors.New("a malformed event in the native encoding")
	errNotNative = errors.New("not an event in the native encoding")
	// ErrVersion1 refuses what the first release pushes.
	ErrVersion1 = errors.New("this is version 1 of the native encoding, which is no longer read; rebuild the service with this release of Fusebox")
)

// Decoder follows one sender's stream, and holds the state that its frames have made. Records and flags
// that it does not know are skipped, so that a later release can add to the encoding without a new version.
// It is not safe for concurrent use.
type Decoder struct {
	limits   *wire.Limits
	reserved *wire.Reservation
	clock    senderClock
	// last is the header of the last event of a frame, if inStep. Otherwise a whole frame has to come first.
	last   header
	inStep bool
	// has is the position up to which the deltas have come, for each log. Two runs of a job can push
	// under one name at once.
	has map[uint64]int64

	heading metrics.Snapshot
	ended   bool
	names   receivedNames
	// series is by the number of the name.
	series    []receivedSeries
	numSeries int
}

// Update is what one event has brought besides state. Its times are by our clock.
type Update struct {
	Deltas []*metrics.Delta
	// Started is when the instance began counting. It is zero for a rollup.
	Started time.Time
	// Through is set if the event ends a frame. All that happened before it has then been sent.
	Through time.Time
	// PutOffBefore is not 0 if the sender has put off its deltas before that second of its own clock.
	PutOffBefore int64
	// Changed means that a circuit has opened or closed, or that the figures have become partial or whole.
	Changed bool
}

// NewDecoder returns a decoder for a reader that has the deltas up to some position. askedAt is when
// it asked for the stream, or zero if the sender called by itself.
func NewDecoder(limits *wire.Limits, reserved *wire.Reservation, has metrics.Position, askedAt time.Time) *Decoder {
	return &Decoder{limits: limits, reserved: reserved, clock: senderClock{askedAt: askedAt}, has: map[uint64]int64{has.Log: has.At}}
}

// SplitEvents yields each of some events, with the blank line that ends it.
func SplitEvents(events []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for event := range bytes.SplitAfterSeq(events, []byte("\n\n")) {
			if len(event) > 0 && !yield(event) {
				return
			}
		}
	}
}

// Events yields the data of each event in a message that has only native ones, and at least one. What is
// not such an event comes with an error.
func Events(message []byte) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for {
			heading, rest, found := bytes.Cut(message, []byte("data:"))
			if !found || !bytes.Contains(heading, []byte(EventName)) {
				yield(nil, errNotNative)
				return
			}
			data, rest, _ := bytes.Cut(rest, []byte("\n"))
			message = bytes.TrimSpace(rest)
			if !yield(bytes.TrimSpace(data), nil) || len(message) == 0 {
				return
			}
		}
	}
}

var decodeBuffers = sync.Pool{New: func() any { return new([]byte) }}

func decodeBase64(data []byte) (string, error) {
	if bytes.HasPrefix(data, []byte("{")) {
		return "", ErrVersion1
	}
	buffer := decodeBuffers.Get().(*[]byte)
	defer decodeBuffers.Put(buffer)
	var err error
	*buffer, err = base64.StdEncoding.AppendDecode((*buffer)[:0], data)
	if err != nil {
		return "", errMalformed
	}
	return string(*buffer), nil
}

// Decode reads an event's data. The update is good with no error, and with a [*CatchUpError]. After any
// other error the state is empty until a whole frame comes.
func (d *Decoder) Decode(data []byte, arrived time.Time) (Update, error) {
	body, err := decodeBase64(data)
	r := varint.Reader{Rest: body}
	e := event{Decoder: d, arrived: arrived, names: &d.names}
	if err == nil {
		err = e.read(&r)
	}
	if err == nil && e.kind != backlogEvent && !d.follows(&e.header) {
		d.inStep = false
		return Update{}, d.catchUpError(e.log)
	}
	if err == nil {
		err = e.readRecords(&r)
	}
	if err != nil {
		d.clear()
		return Update{}, err
	}
	if e.kind == backlogEvent {
		if e.flags&putOffFlag != 0 {
			e.update.PutOffBefore = e.through / metrics.MicrosPerSecond
		}
		return e.update, nil
	}
	d.last, d.inStep = e.header, true
	if e.flags&moreFlag != 0 {
		return e.update, nil
	}
	e.update.Through = d.clock.local(min(e.through, e.now))
	return e.update, d.endFrame()
}

func (d *Decoder) follows(h *header) bool {
	if h.kind == wholeEvent && h.part == 0 {
		return true
	}
	if d.last.flags&moreFlag != 0 {
		return d.inStep && h.log == d.last.log && h.kind == d.last.kind && h.frame == d.last.frame && h.part == d.last.part+1
	}
	return d.inStep && h.log == d.last.log && h.kind == changesEvent && h.frame == d.last.frame+1 && h.part == 0
}

func (d *Decoder) endFrame() error {
	h := &d.last
	has, known := d.has[h.log]
	if h.since > has {
		return d.catchUpError(h.log)
	}
	const mostLogs = 16
	if !known && len(d.has) == mostLogs {
		clear(d.has)
	}
	d.has[h.log] = h.position
	return nil
}

func (d *Decoder) catchUpError(log uint64) error {
	return &CatchUpError{metrics.Position{Log: log, At: d.has[log]}}
}

// Position returns the position up to which the deltas have come, or zero if no frame has.
func (d *Decoder) Position() metrics.Position {
	return metrics.Position{Log: d.last.log, At: d.has[d.last.log]}
}

func (d *Decoder) clear() {
	d.inStep, d.heading, d.ended, d.names, d.series, d.numSeries = false, metrics.Snapshot{}, false, receivedNames{}, nil, 0
	_ = d.reserved.Resize(0) // Shrinking cannot fail.
}

// event is one event while it is read.
type event struct {
	*Decoder
	header
	arrived time.Time
	// names is the decoder's, or a backlog event's own.
	names  *receivedNames
	update Update
}

// isRollup gives a sender more room, since it holds the sums of senders that may each be just within
// bounds. It also loses only the figure that is out of range, so that one bad sender cannot hide the rest.
func (e *event) isRollup() bool { return e.flags&rollupFlag != 0 }

func (e *event) readRecords(r *varint.Reader) error {
	switch {
	case e.kind == backlogEvent:
		e.names = new(receivedNames)
	case e.kind == wholeEvent && e.part == 0:
		e.clear()
		e.update.Changed = true
	}
	// Another run under the same name may have another clock.
	if e.last.log != 0 && e.last.log != e.log {
		e.clock = senderClock{}
	}
	e.clock.observe(e.now, e.arrived, e.kind == changesEvent)
	e.update.Started = e.clock.local(e.started)
	for r.More() {
		tag, body := r.Int(), varint.Reader{Rest: r.Text()}
		err := e.readRecord(tag, &body)
		if err != nil || r.Failed || body.Failed {
			return cmp.Or(err, errMalformed)
		}
	}
	return nil
}

func (e *event) readRecord(tag int64, r *varint.Reader) error {
	switch {
	case tag == namesRecord:
		return e.readNames(r)
	case tag == deltaRecord:
		return e.readDelta(r)
	case e.kind == backlogEvent:
	case tag == headingRecord:
		return e.readHeading(r)
	case tag == seriesRecord:
		return e.readSeries(r)
	case tag == levelsRecord:
		return e.readLevels(r)
	case tag == windowRecord:
		return e.readWindow(r)
	case tag == goneRecord:
		for r.More() {
			e.remove(e.names.readNumber(r))
		}
	}
	return nil
}

// readText returns a name that is valid. It shares no memory with the event, but does with its like from
// other senders.
func (e *event) readText(r *varint.Reader) (string, error) {
	text := unique.Make(setting.ValidName(r.Text())).Value()
	return text, e.limits.CheckName([]byte(text))
}
