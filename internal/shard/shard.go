// Package shard lets turbines share a fleet over NATS.
//
// The members are the keys of a JetStream bucket, and hashing gives each its slots. Each member
// publishes the rollups of its slots, with the list of those slots. That list, and not the
// membership, is what keeps an instance from counting twice: a reader adds up only shares that do
// not overlap, and a member takes a slot only once no other's share claims it.
package shard

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/internal/fanout"
	"github.com/fusebox/fusebox/internal/natslink"
	"github.com/fusebox/fusebox/internal/slots"
	"github.com/fusebox/fusebox/internal/wait"
	"github.com/fusebox/fusebox/stream"
)

const (
	// shareLife is how long a share counts after it arrived.
	shareLife = 3 * time.Second
	// settleTime is how long the roster must have been readable before a short one is believed, so
	// that after a restart of NATS the first member back does not take the whole fleet.
	settleTime = 1200 * time.Millisecond
	// aloneAfter is when a member that has never read the roster follows every target.
	aloneAfter = 5 * time.Second
	// listsDifferAfter is longer than members take to hear of one change from a registry.
	listsDifferAfter = 30 * time.Second
	requestLimit     = 2 * time.Second
)

// Member is one turbine's part in a fleet.
type Member struct {
	conn       *nats.Conn
	fleet, id  string
	aggregator *aggregate.Aggregator
	limits     *stream.Limits
	log        *slog.Logger
	pushes     *pushes
	answer     func(question []byte) []byte

	mu sync.Mutex
	// assigned is the slots that are this member's by the roster, and held those that it has taken.
	assigned, held slots.Set
	members        []string
	fleetID        string
	peers          map[string]peer
	listing        uint64
	listsAgreedAt  time.Time
	// outage is why the roster cannot be read.
	outage error
}

type peer struct {
	share   *aggregate.Share
	heardAt time.Time
}

// New makes the aggregator follow nothing until [Member.Run] has given it a share.
func New(conn *nats.Conn, fleet string, aggregator *aggregate.Aggregator, limits *stream.Limits, log *slog.Logger) *Member {
	m := &Member{
		conn: conn, fleet: fleet, id: rand.Text(), aggregator: aggregator, limits: limits, log: log,
		peers: map[string]peer{}, listsAgreedAt: time.Now(),
	}
	m.pushes = newPushes(m)
	m.update(func() {})
	return m
}

// Run takes part in the fleet until ctx ends, and then hands its share over. answer replies to
// the other members' questions: see [Member.Ask].
func (m *Member) Run(ctx context.Context, answer func(question []byte) []byte) error {
	m.answer = answer
	js, err := jetstream.New(m.conn)
	if err != nil {
		return err
	}
	for topic, take := range map[string]func(natslink.Message){"share": m.takeShare, "ask": m.takeQuestion} {
		subscription, err := m.subscribe(natslink.Subject(m.fleet, topic), take)
		if err != nil {
			return err
		}
		defer func() { _ = subscription.Unsubscribe() }()
	}
	var running sync.WaitGroup
	running.Go(func() { m.pushes.run(ctx) })
	running.Go(func() { m.publishShares(ctx) })
	running.Go(func() {
		for wait.For(ctx, renewEvery) {
			m.update(func() {})
		}
	})
	r := &roster{js: js, name: "fusebox-" + m.fleet, self: m.id}
	m.followRoster(ctx, r)
	running.Wait()

	m.update(func() { m.assigned = slots.Set{} })
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if m.conn.IsConnected() {
		r.leave(leaving)
		_ = natslink.Send(m.conn, natslink.Message{Subject: natslink.Subject(m.fleet, "share"), Note: m.id})
		_ = m.conn.FlushWithContext(leaving)
	}
	return nil
}

func (m *Member) subscribe(subject string, take func(natslink.Message)) (*nats.Subscription, error) {
	// A share holds every cluster, each of which may be as large as an event.
	assembler := natslink.Assembler{MaxBytes: 2 * m.limits.EventBytes}
	return m.conn.Subscribe(subject, func(part *nats.Msg) {
		if message, complete, _ := assembler.Add(part); complete {
			take(message)
		}
	})
}

func (m *Member) followRoster(ctx context.Context, r *roster) {
	for started, failedAt := time.Now(), time.Now(); ; {
		var members []string
		err := cmp.Or(m.conn.LastError(), nats.ErrNoServers)
		if m.conn.IsConnected() {
			limited, cancel := context.WithTimeout(ctx, requestLimit)
			members, err = r.renew(limited)
			cancel()
		}
		if ctx.Err() != nil {
			return
		}
		m.update(func() {
			switch {
			case err != nil:
				if m.outage == nil {
					m.log.Warn("cannot reach the fleet on NATS, which needs JetStream", "reason", err)
				}
				m.outage, failedAt = err, time.Now()
				if m.members == nil && time.Since(started) > aloneAfter {
					m.assigned = slots.All
				}
			case time.Since(failedAt) > settleTime || len(members) >= max(2, len(m.members)):
				if !slices.Equal(members, m.members) {
					m.members, m.assigned = members, assign(m.id, members)
					m.log.Info("sharing the fleet", "turbines", len(members), "percent", 100*m.assigned.Len()/slots.Count)
				}
				m.outage, m.fleetID = nil, r.id
			}
		})
		if !wait.For(ctx, renewEvery) {
			return
		}
	}
}

// update makes a change, and tells the aggregator what follows from it.
func (m *Member) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	maps.DeleteFunc(m.peers, func(_ string, p peer) bool { return time.Since(p.heardAt) > shareLife })
	d := aggregate.Division{Fleet: "fleet/" + m.fleet + "/" + m.fleetID}
	var claimed slots.Set
	listsAgree := true
	for _, id := range slices.Sorted(maps.Keys(m.peers)) {
		share := m.peers[id].share
		d.Others, claimed = append(d.Others, share), claimed.With(&share.Slots)
		listsAgree = listsAgree && share.Listing == m.listing
	}
	// Where shares overlap, the larger is more likely the current one, and leaves the smaller hole.
	slices.SortStableFunc(d.Others, func(a, b *aggregate.Share) int { return b.Slots.Len() - a.Slots.Len() })
	stillOthers := claimed.Without(&m.held)
	m.held = m.assigned.Without(&stillOthers)
	d.Own = m.held

	if listsAgree {
		m.listsAgreedAt = time.Now()
	}
	switch {
	case m.outage != nil:
		d.Problem = fmt.Sprintf("cannot reach the fleet on NATS (%v), so other turbines' shares may be missing", m.outage)
	case time.Since(m.listsAgreedAt) > listsDifferAfter:
		d.Problem = "the turbines of this fleet list different targets, so some are followed by none; give them the same, or different fleet names"
	}
	m.aggregator.Divide(d)
	m.pushes.listenTo(d.Own)
}

func (m *Member) publishShares(ctx context.Context) {
	fanout.New(m.aggregator.Share, m.aggregator.ShareChanged).Listen(ctx, stream.DefaultInterval, func(share *aggregate.Share) error {
		m.mu.Lock()
		m.listing = share.Listing
		m.mu.Unlock()
		// A failure shows as an outage of the roster.
		_ = natslink.Send(m.conn, natslink.Message{Subject: natslink.Subject(m.fleet, "share"), Note: m.id, Body: encodeShare(share)})
		return nil
	})
}

func (m *Member) takeShare(message natslink.Message) {
	if message.Note == m.id {
		return
	}
	share, err := decodeShare(message.Body, m.limits)
	m.update(func() {
		if err == nil {
			m.peers[message.Note] = peer{share, time.Now()}
			return
		}
		if _, known := m.peers[message.Note]; known && len(message.Body) > 0 {
			m.log.Warn("cannot read another turbine's share", "reason", err)
		}
		// An empty message is a member's goodbye.
		delete(m.peers, message.Note)
	})
}
