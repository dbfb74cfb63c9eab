package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/fusebox/fusebox/internal/fanout"
	"github.com/fusebox/fusebox/internal/natslink"
	"github.com/fusebox/fusebox/internal/slots"
	"github.com/fusebox/fusebox/internal/wire"
	"github.com/fusebox/fusebox/internal/wire/native"
	"github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

const shareTopic = "share"

// share is one member's rollups, of the instances in some slots.
type share struct {
	slots   slots.Set
	rollups map[string]*metrics.Snapshot
	// primaries is the aggregate.LocalRollup.Primaries of all its clusters.
	primaries []string
	// listHash is that of all the targets that the member knows of, in any slot.
	listHash uint64
	// See Member.awaitsPushes.
	hasNewSlots, hasPushers bool
	arrivedAt               time.Time
}

func (m *Member) publishShares(ctx context.Context) {
	fanout.New(m.ownShare, m.options.Aggregator.LocalChanged).Listen(ctx, stream.DefaultInterval, func(s *share) error {
		m.publishShare(s.encode())
		return nil
	})
}

// publishShare sends an encoded share. An empty one says that the member has left.
func (m *Member) publishShare(body []byte) {
	// If this fails, so does renewing the lease, which is reported.
	_ = natslink.Send(m.broker, natslink.Message{Subject: m.subject(shareTopic), Label: m.id, Body: body})
}

// ownShare holds the member's lock, so that the rollups are of just the slots that the share names.
func (m *Member) ownShare() *share {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &share{slots: *m.held.Load(), rollups: map[string]*metrics.Snapshot{}, listHash: m.targets.hash}
	s.hasNewSlots, s.hasPushers = m.hasNewSlots(), m.hasPushers()
	for _, cluster := range m.options.Aggregator.Clusters() {
		// A cluster that only others have is left out, or none could ever go.
		if m.targets.all[cluster.Name()] != nil || cluster.HasSources() {
			local := cluster.LocalRollup()
			s.rollups[cluster.Name()] = local.Snapshot
			s.primaries = append(s.primaries, local.Primaries...)
		}
	}
	return s
}

func (m *Member) takeShare(message natslink.Message) {
	sender := message.Label
	if sender == m.id {
		return
	}
	s, err := decodeShare(message.Body, m.options.Limits)
	m.update(func() {
		if err == nil {
			m.shares[sender] = s
			return
		}
		hasLeft := len(message.Body) == 0
		if m.shares[sender] != nil && !hasLeft {
			m.options.Log.Warn("cannot read another turbine's share", "reason", err)
		}
		delete(m.shares, sender)
	})
}

// shareHeading is a share's first line. A native event for each cluster follows, in this order.
// Turbines of different releases share a fleet during an upgrade, so the names in JSON stay as they are.
type shareHeading struct {
	Slots       slots.Set `json:"slots"`
	Clusters    []string  `json:"clusters"`
	Primaries   []string  `json:"pulled,omitempty"`
	ListHash    uint64    `json:"listing"`
	HasNewSlots bool      `json:"hasNewSlots,omitempty"`
	HasPushers  bool      `json:"hasPushers,omitempty"`
}

func (s *share) encode() []byte {
	heading := shareHeading{Slots: s.slots, Primaries: s.primaries, ListHash: s.listHash, HasNewSlots: s.hasNewSlots, HasPushers: s.hasPushers}
	var events []byte
	for name, rollup := range s.rollups {
		heading.Clusters = append(heading.Clusters, name)
		events = append(events, native.Encode(rollup)...)
	}
	line, _ := json.Marshal(heading) // Numbers and strings cannot fail.
	return append(append(line, '\n'), events...)
}

func decodeShare(body []byte, limits *wire.Limits) (*share, error) {
	line, events, _ := bytes.Cut(body, []byte("\n"))
	var heading shareHeading
	if err := json.Unmarshal(line, &heading); err != nil {
		return nil, err
	}
	s := &share{
		slots: heading.Slots, rollups: map[string]*metrics.Snapshot{}, primaries: heading.Primaries, listHash: heading.ListHash,
		hasNewSlots: heading.HasNewSlots, hasPushers: heading.HasPushers, arrivedAt: time.Now(),
	}
	for _, name := range heading.Clusters {
		event, rest, found := bytes.Cut(events, []byte("\n\n"))
		if !found {
			return nil, errors.New("a share lacks one of its clusters")
		}
		rollup, err := native.Decode(event, limits)
		if err != nil {
			return nil, err
		}
		s.rollups[name], events = rollup, rest
	}
	return s, nil
}
