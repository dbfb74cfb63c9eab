package shard

import (
	"context"
	"strings"

	"github.com/fusebox/fusebox/internal/natslink"
)

// Ask puts a question to the other members, and reports whether all of them answered. Lists of
// instances travel only this way, when somebody wants one.
func (m *Member) Ask(ctx context.Context, question []byte) (answers [][]byte, complete bool) {
	m.mu.Lock()
	waiting := map[string]bool{}
	for id := range m.peers {
		waiting[id] = true
	}
	m.mu.Unlock()
	if len(waiting) == 0 {
		return nil, true
	}
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	arrived, inbox := make(chan natslink.Message), m.conn.NewInbox()
	subscription, err := m.subscribe(inbox, func(answer natslink.Message) {
		select {
		case arrived <- answer:
		case <-ctx.Done():
		}
	})
	if err != nil {
		return nil, false
	}
	defer func() { _ = subscription.Unsubscribe() }()
	if natslink.Send(m.conn, natslink.Message{Subject: natslink.Subject(m.fleet, "ask"), Note: m.id + " " + inbox, Body: question}) != nil {
		return nil, false
	}
	for len(waiting) > 0 {
		select {
		case answer := <-arrived:
			delete(waiting, answer.Note)
			answers = append(answers, answer.Body)
		case <-ctx.Done():
			return answers, false
		}
	}
	return answers, true
}

func (m *Member) takeQuestion(question natslink.Message) {
	if asker, inbox, _ := strings.Cut(question.Note, " "); asker != m.id && strings.HasPrefix(inbox, "_INBOX.") {
		// The asker notices an answer that does not come.
		_ = natslink.Send(m.conn, natslink.Message{Subject: inbox, Note: m.id, Body: m.answer(question.Body)})
	}
}
