package shard

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/fusebox/fusebox/internal/natslink"
	"github.com/fusebox/fusebox/internal/slots"
	"github.com/fusebox/fusebox/stream"
)

// pushBacklog is how many messages may wait. Past it the client drops them, and each instance's
// next snapshot makes up for that.
const pushBacklog = 16384

// pushes takes the snapshots that are pushed to a member's slots.
type pushes struct {
	member *Member
	// One channel for all, since a subscription with a handler has a goroutine.
	arrived chan *nats.Msg
	// The member's lock guards these.
	listening     slots.Set
	subscriptions [slots.Count]*nats.Subscription
}

func newPushes(m *Member) *pushes {
	return &pushes{member: m, arrived: make(chan *nats.Msg, pushBacklog)}
}

func (p *pushes) listenTo(own slots.Set) {
	if own == p.listening {
		return
	}
	p.listening = own
	for slot, subscription := range &p.subscriptions {
		// These fail only on a connection that has been closed.
		if own.Has(slot) && subscription == nil {
			p.subscriptions[slot], _ = p.member.conn.ChanSubscribe(natslink.PushSubject(p.member.fleet, slot), p.arrived)
		} else if !own.Has(slot) && subscription != nil {
			_ = subscription.Unsubscribe()
			p.subscriptions[slot] = nil
		}
	}
}

func (p *pushes) run(ctx context.Context) {
	assembler := natslink.Assembler{MaxBytes: p.member.limits.EventBytes}
	complain := rate.Sometimes{Interval: time.Minute}
	for {
		select {
		case <-ctx.Done():
			return
		case part := <-p.arrived:
			message, complete, err := assembler.Add(part)
			pushed := stream.ParsePushed(message.Note, message.Body)
			if complete {
				err = p.member.aggregator.Push(pushed)
			}
			if err != nil {
				complain.Do(func() { p.member.log.Warn("cannot take a pushed snapshot", "instance", pushed.Instance, "reason", err) })
			}
		}
	}
}

// Push passes a snapshot that came over HTTP on to the member that has its slot.
func (m *Member) Push(ctx context.Context, pushed stream.Pushed) error {
	return natslink.Push(ctx, m.conn, m.fleet, pushed)
}
