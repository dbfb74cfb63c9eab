package fleet

import (
	"context"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/fusebox/fusebox/internal/natslink"
)

const askTopic = "ask"

// Ask puts a question to the other members, and reports whether all of them answered. Lists of
// instances travel only this way, when somebody wants one.
func (m *Member) Ask(ctx context.Context, question []byte) (answers [][]byte, complete bool) {
	m.mu.Lock()
	waiting := map[string]bool{}
	for id := range m.shares {
		waiting[id] = true
	}
	m.mu.Unlock()
	if len(waiting) == 0 {
		return nil, true
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	arrived, inbox := make(chan natslink.Message), nats.NewInbox()
	unsubscribe, err := m.subscribe(inbox, func(answer natslink.Message) {
		select {
		case arrived <- answer:
		case <-ctx.Done():
		}
	})
	if err != nil {
		return nil, false
	}
	defer unsubscribe()
	if natslink.Send(m.broker, natslink.Message{Subject: m.subject(askTopic), Label: m.id + " " + inbox, Body: question}) != nil {
		return nil, false
	}
	for len(waiting) > 0 {
		select {
		case answer := <-arrived:
			delete(waiting, answer.Label)
			answers = append(answers, answer.Body)
		case <-ctx.Done():
			return answers, false
		}
	}
	return answers, true
}

func (m *Member) takeQuestion(question natslink.Message) {
	asker, inbox, _ := strings.Cut(question.Label, " ")
	if asker != m.id && strings.HasPrefix(inbox, nats.InboxPrefix) {
		// The asker notices an answer that does not come.
		_ = natslink.Send(m.broker, natslink.Message{Subject: inbox, Label: m.id, Body: m.options.Answer(question.Body)})
	}
}
