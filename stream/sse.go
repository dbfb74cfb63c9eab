package stream

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"time"
)

const readBuffer = 8 << 10

// eventSink takes what readEvents finds.
type eventSink interface {
	// heard is called for a ping, a comment or any other line of the protocol without data.
	heard()
	// take returns an error if the data is broken, and then has changed nothing.
	take(native bool, data []byte) error
	skipped(err error)
}

// readEvents reads server-sent events until r ends.
//
// The SSE libraries do not fit: they wait for a blank line, which some emitters never send,
// and copy each event more than once. Here each data line is tried as a whole event. Only
// lines that fail are joined up, as the standard asks, and tried again.
func readEvents(r io.Reader, sink eventSink, limits *Limits) error {
	lines := lineReader{in: bufio.NewReaderSize(r, readBuffer), limits: limits}
	arrivals := pace{since: time.Now()}
	var native bool
	var failed failedLines
	for first := true; ; first = false {
		line, err := lines.next()
		if tooFast := arrivals.add(line, limits); tooFast != nil {
			return tooFast
		}
		if first {
			line = bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		name, value, hasColon := bytes.Cut(line, []byte(":"))
		value = bytes.TrimSpace(value)
		switch {
		case len(line) == 0:
			failed.retry(native, sink)
			native = false
		case string(name) == "data" && len(value) > 0:
			if broken := sink.take(native, value); broken == nil {
				failed.retry(native, sink)
			} else if refusal, ok := errors.AsType[*LimitError](broken); ok {
				return refusal
			} else if failed.add(value, broken); len(failed.data) > maxJoined {
				failed.retry(native, sink)
			}
		case string(name) == "event":
			native = string(value) == nativeEvent
		case hasColon && isProtocolField(name):
			sink.heard()
		}
		if err != nil {
			failed.retry(native, sink)
			return err
		}
	}
}

// isProtocolField keeps a page of text, served in place of a stream, from passing for pings.
func isProtocolField(name []byte) bool {
	switch string(name) {
	case "", "ping", "id", "retry", "data":
		return true
	}
	return false
}

// maxJoined bounds an event that spans lines. No emitter sends one, but a proxy may fold a line.
const maxJoined = 1 << 20

// failedLines is consecutive data lines that were not events by themselves.
type failedLines struct {
	data  []byte
	count int
	first error
}

func (f *failedLines) add(line []byte, err error) {
	f.count++
	if f.count == 1 {
		f.first = err
	}
	f.data = append(append(f.data, line[:min(len(line), maxJoined)]...), '\n')
}

func (f *failedLines) retry(native bool, sink eventSink) {
	if f.count == 0 {
		return
	}
	if f.count == 1 || sink.take(native, f.data) != nil {
		for range f.count {
			sink.skipped(f.first)
		}
	}
	*f = failedLines{}
}

// lineReader returns lines without copying, unless they are longer than its buffer.
// bufio.Scanner would search such a line from its start after every read.
type lineReader struct {
	in     *bufio.Reader
	limits *Limits
	long   []byte
}

// next returns a line without its ending. With an error, it is what came before the error.
func (l *lineReader) next() ([]byte, error) {
	line, err := l.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		line, err = l.readLong(line)
	}
	if len(line) > l.limits.EventBytes {
		return nil, l.limits.eventTooLarge()
	}
	return bytes.TrimRight(line, "\r\n"), err
}

// readLong gathers what does not fit in l.long in pieces, and joins them only if the line ends in
// time. Growing one slice would make an endless line cost several times the limit.
func (l *lineReader) readLong(piece []byte) ([]byte, error) {
	l.long = l.long[:0]
	pieces, size := [][]byte{nil}, 0
	for err := bufio.ErrBufferFull; ; piece, err = l.in.ReadSlice('\n') {
		size += len(piece)
		if size > l.limits.EventBytes {
			return nil, l.limits.eventTooLarge()
		} else if size <= cap(l.long) {
			l.long = append(l.long, piece...)
		} else {
			pieces = append(pieces, bytes.Clone(piece))
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			pieces[0] = l.long
			if len(pieces) > 1 {
				// The next line is likely to be a little longer or shorter.
				l.long = slices.Concat(append(pieces, make([]byte, size/8))...)[:size]
			}
			return l.long, err
		}
	}
}
