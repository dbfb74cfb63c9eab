package native

import (
	"iter"
	"sync"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// Reporter is what a [Stream] sends: see stream.Reporter.
type Reporter interface {
	Report(since metrics.Position, extent metrics.Extent) *metrics.Report
	Changed() <-chan struct{}
	Deltas(after, until metrics.Position) iter.Seq[*metrics.Delta]
}

// Frame is server-sent events that take a reader from one position to another.
type Frame struct {
	// Number is one more than that of the frame before.
	Number          int64
	Since, Position metrics.Position
	Events          []byte
}

// Stream makes a reporter's frames, for any number of readers. It is safe for concurrent use.
type Stream struct {
	from Reporter

	// mu guards what follows.
	mu    sync.Mutex
	state sentState
	// header is that of the last frame, which was made at madeAt by this process's clock.
	header header
	madeAt time.Time
	// changed is the reporter's channel from just before the last frame.
	changed <-chan struct{}
	// bytes is the size of the deltas of one second so far, and bytesBefore that of the second before.
	second, bytes, bytesBefore int64
}

// busyBytes is the size of a second's deltas from which an instance sends whole seconds, unless a circuit
// changes. That halves what it costs its readers. Smaller frames cost little, so they go twice a second,
// and less is lost if the instance is killed.
const busyBytes = 1000

// NewStream returns a stream that has no frame yet.
func NewStream(from Reporter) *Stream { return &Stream{from: from} }

func (h *header) at() metrics.Position { return metrics.Position{Log: h.log, At: h.position} }

func newHeader(report *metrics.Report) header {
	return header{
		flags: rollupFlag * metrics.Flag(len(report.Via) > 0), log: report.Position.Log, position: report.Position.At,
		now: micros(report.Now), through: micros(report.Through), started: micros(report.Started),
	}
}

// Next makes the next frame. The first has no deltas, so each reader begins with [Stream.CatchUp]. If no
// frame is due, it returns one without events, and with the last one's number.
func (s *Stream) Next() Frame {
	s.mu.Lock()
	defer s.mu.Unlock()
	since, number, changed, extent := s.header.at(), s.header.frame+1, s.from.Changed(), metrics.UpToNow
	if s.header.flags&rollupFlag == 0 && max(s.bytes, s.bytesBefore) >= busyBytes {
		now := s.header.now + time.Since(s.madeAt).Microseconds()
		if changed == s.changed && now/metrics.MicrosPerSecond <= s.header.through/metrics.MicrosPerSecond {
			return Frame{s.header.frame, since, since, nil}
		}
		extent = metrics.WholeSeconds
	}
	report := s.from.Report(since, extent)
	s.header, s.madeAt, s.changed = newHeader(report), time.Now(), changed
	s.header.frame, s.header.since = number, since.At

	w := newEventWriter(s.header, &s.state.names)
	s.state.writeChanges(w, report, number)
	if number > 1 {
		for d := range s.from.Deltas(since, report.Position) {
			s.measure(d)
			w.writeDelta(d)
			w.split(frameEventBytes)
		}
	}
	return Frame{number, since, report.Position, w.finish()}
}

// measure needs s.mu.
func (s *Stream) measure(d *metrics.Delta) {
	if d.Second != s.second {
		s.second, s.bytes, s.bytesBefore = d.Second, 0, s.bytes
	}
	s.bytes += int64(len(d.Entries))
}

// CatchUp sends what a reader needs that has the deltas up to some position: the rest of them, and the
// whole state as of the last frame. The reader can then go on with the frame after the one returned.
func (s *Stream) CatchUp(since metrics.Position, send func(events []byte) error) (Frame, error) {
	return s.catchUp(since, send, sendBacklog)
}

// CatchUpRecent is CatchUp for a reader that can fetch the older part of a large backlog by itself, with
// [SendOlder]. A turbine that starts then has live figures in a fraction of the time.
func (s *Stream) CatchUpRecent(since metrics.Position, send func(events []byte) error) (Frame, error) {
	return s.catchUp(since, send, sendRecentBacklog)
}

func (s *Stream) catchUp(since metrics.Position, send func([]byte) error, backlog func(header, iter.Seq[*metrics.Delta], func([]byte) error) error) (Frame, error) {
	s.mu.Lock()
	h, madeAt := s.header, s.madeAt
	h.kind, h.since = wholeEvent, since.In(h.log)
	h.now += time.Since(madeAt).Microseconds()
	w := newEventWriter(h, &s.state.names)
	s.state.writeWhole(w)
	whole := Frame{h.frame, since, h.at(), w.finish()}
	s.mu.Unlock()

	if err := backlog(h, s.from.Deltas(since, whole.Position), send); err != nil {
		return whole, err
	}
	return whole, send(whole.Events)
}
