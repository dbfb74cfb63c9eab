package natslink

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fusebox/fusebox/internal/wire"
)

// Message is a short label, such as who sends it, and a body of any size.
type Message struct {
	Subject, Label string
	Body           []byte
	// Reply is where the sender of a request waits for its answer.
	Reply string
}

const (
	labelHeader = "Fusebox-Note"
	// partHeader is the message's id, this part's offset, and the whole size.
	partHeader = "Fusebox-Part"
)

// Send splits a message that is larger than the server takes.
func Send(conn Publisher, m Message) error { return sendParts(conn, m, conn.PublishMsg) }

// request is [Send] that waits for an answer, which must fit in one part.
func request(ctx context.Context, conn Publisher, m Message) (answer Message, err error) {
	err = sendParts(conn, m, func(last *nats.Msg) error {
		reply, err := conn.RequestMsgWithContext(ctx, last)
		if err == nil {
			answer = Message{Label: reply.Header.Get(labelHeader), Body: reply.Data}
		}
		return err
	})
	return answer, err
}

func sendParts(conn Publisher, m Message, sendLast func(*nats.Msg) error) error {
	const headerBytes = 200
	partBytes, id := int(conn.MaxPayload())-len(m.Label)-headerBytes, rand.Text()
	if partBytes <= 0 {
		return nats.ErrMaxPayload
	}
	for offset := 0; offset == 0 || offset < len(m.Body); offset += partBytes {
		header := nats.Header{labelHeader: {m.Label}, partHeader: {fmt.Sprint(id, " ", offset, " ", len(m.Body))}}
		send := conn.PublishMsg
		if offset+partBytes >= len(m.Body) {
			send = sendLast
		}
		if err := send(&nats.Msg{Subject: m.Subject, Header: header, Data: m.Body[offset:min(offset+partBytes, len(m.Body))]}); err != nil {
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
	m = Message{part.Subject, part.Header.Get(labelHeader), part.Data, part.Reply}
	switch {
	case size > a.MaxBytes:
		return m, false, &wire.LimitError{What: "a message on NATS is too large", Key: "eventBytes", Limit: a.MaxBytes}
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
