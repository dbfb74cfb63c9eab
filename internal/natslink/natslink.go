// Package natslink is what turbines and pushing services share on NATS: the connection's
// habits, the subjects, and messages of any size.
package natslink

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fusebox/fusebox/internal/slots"
	"github.com/fusebox/fusebox/stream"
)

// Connect returns at once even if no server answers, and keeps trying for ever. Nothing is
// buffered meanwhile, since an old snapshot is worse than none.
func Connect(url string, options ...nats.Option) (*nats.Conn, error) {
	conn, err := nats.Connect(url, append([]nats.Option{
		nats.Name("fusebox"), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(500 * time.Millisecond), nats.ReconnectBufSize(-1),
		nats.PingInterval(2 * time.Second), nats.FlusherTimeout(2 * time.Second),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}, options...)...)
	if wrapper, ok := err.(interface{ Unwrap() error }); ok && wrapper.Unwrap() != nil {
		err = wrapper.Unwrap() // The wrapper of a parse error repeats the URL, password included.
	}
	if err != nil {
		return nil, fmt.Errorf("NATS: %w; write a URL such as nats://127.0.0.1:4222", err)
	}
	return conn, nil
}

// Subject returns one of a fleet's subjects.
func Subject(fleet, topic string) string { return "fusebox." + fleet + "." + topic }

// PushSubject is where the instances of one slot push, so that each snapshot reaches one turbine.
func PushSubject(fleet string, slot int) string { return Subject(fleet, "push."+strconv.Itoa(slot)) }

// Push sends a snapshot to whichever turbine has its instance's slot.
func Push(ctx context.Context, conn *nats.Conn, fleet string, pushed stream.Pushed) error {
	if !conn.IsConnected() {
		return fmt.Errorf("not connected to NATS: %w", nats.ErrNoServers)
	}
	err := Send(conn, Message{PushSubject(fleet, slots.Of(stream.PushID(pushed.Instance))), pushed.Query(), pushed.Frame})
	if err == nil && pushed.Last {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return conn.FlushWithContext(ctx)
	}
	return err
}

// Message is a short note and a body of any size.
type Message struct {
	Subject, Note string
	Body          []byte
}

const (
	noteHeader = "Fusebox-Note"
	// partHeader is the message's id, this part's offset, and the whole size.
	partHeader = "Fusebox-Part"
)

// Send splits a message that is larger than the server takes.
func Send(conn *nats.Conn, m Message) error {
	const headerRoom = 200
	room, id := int(conn.MaxPayload())-len(m.Note)-headerRoom, rand.Text()
	if room <= 0 {
		return nats.ErrMaxPayload
	}
	for offset := 0; offset == 0 || offset < len(m.Body); offset += room {
		header := nats.Header{noteHeader: {m.Note}, partHeader: {fmt.Sprint(id, " ", offset, " ", len(m.Body))}}
		if err := conn.PublishMsg(&nats.Msg{Subject: m.Subject, Header: header, Data: m.Body[offset:min(offset+room, len(m.Body))]}); err != nil {
			return err
		}
	}
	return nil
}

// Assembler puts split messages together again. It is not safe for concurrent use.
type Assembler struct {
	// MaxBytes bounds one message, and a few times that bounds all the unfinished ones.
	MaxBytes int
	pending  map[string]*unfinished
	held     int
}

type unfinished struct {
	body    []byte
	started time.Time
}

// Add returns a message once its last part has come. One that lost a part is dropped.
func (a *Assembler) Add(part *nats.Msg) (m Message, complete bool, err error) {
	var id string
	var offset, size int
	if _, err := fmt.Sscan(part.Header.Get(partHeader), &id, &offset, &size); err != nil {
		return m, false, nil //nolint:nilerr // It is not ours: a server's status message, say.
	}
	m = Message{part.Subject, part.Header.Get(noteHeader), part.Data}
	switch {
	case size > a.MaxBytes:
		return m, false, &stream.LimitError{What: "a message on NATS is too large", Key: "eventBytes", Limit: a.MaxBytes}
	case offset == 0 && len(part.Data) >= size:
		return m, true, nil
	case offset == 0:
		a.begin(id)
	}
	u := a.pending[id]
	if u == nil || offset != len(u.body) || a.held > 4*a.MaxBytes {
		a.drop(id)
		return m, false, nil
	}
	u.body, a.held = append(u.body, part.Data...), a.held+len(part.Data)
	m.Body = u.body
	if len(u.body) < size {
		return m, false, nil
	}
	a.drop(id)
	return m, true, nil
}

func (a *Assembler) begin(id string) {
	if a.pending == nil {
		a.pending = map[string]*unfinished{}
	}
	for old, u := range a.pending {
		if old == id || time.Since(u.started) > 5*time.Second {
			a.drop(old)
		}
	}
	a.pending[id] = &unfinished{started: time.Now()}
}

func (a *Assembler) drop(id string) {
	if u := a.pending[id]; u != nil {
		a.held -= len(u.body)
		delete(a.pending, id)
	}
}
