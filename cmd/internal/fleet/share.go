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
	shareHeading
	rollups   map[string]*metrics.Snapshot
	arrivedAt time.Time
}

// shareHeading is a share's first line. A native event for each of Clusters follows, in that order.
// Turbines of different releases share a fleet during an upgrade, so the names in JSON stay as they are.
type shareHeading struct {
	Slots    slots.Set `json:"slots"`
	Clusters []string  `json:"clusters"`
	// Primaries is the aggregate.LocalRollup.Primaries of all its clusters.
	Primaries []string `json:"pulled,omitempty"`
	// ListHash is that of all the targets that the member knows of, in any slot.
	ListHash uint64 `json:"listing"`
	// See Member.awaitsPushes.
	HasNewSlots bool `json:"hasNewSlots,omitempty"`
	HasPushers  bool `json:"hasPushers,omitempty"`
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
	heading := shareHeading{Slots: *m.held.Load(), ListHash: m.targets.hash, HasNewSlots: m.hasNewSlots(), HasPushers: m.hasPushers()}
	s := &share{shareHeading: heading, rollups: map[string]*metrics.Snapshot{}}
	for _, cluster := range m.options.Aggregator.Clusters() {
		// A cluster that only others have is left out, or none could ever go.
		if m.targets.all[cluster.Name()] != nil || cluster.HasSources() {
			local := cluster.LocalRollup()
			s.Clusters = append(s.Clusters, cluster.Name())
			s.rollups[cluster.Name()] = local.Snapshot
			s.Primaries = append(s.Primaries, local.Primaries...)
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

func (s *share) encode() []byte {
	line, _ := json.Marshal(s.shareHeading) // Numbers and strings cannot fail.
	var events []byte
	for _, name := range s.Clusters {
		events = append(events, native.Encode(s.rollups[name])...)
	}
	return append(append(line, '\n'), events...)
}

func decodeShare(body []byte, limits *wire.Limits) (*share, error) {
	line, events, _ := bytes.Cut(body, []byte("\n"))
	s := &share{rollups: map[string]*metrics.Snapshot{}, arrivedAt: time.Now()}
	if err := json.Unmarshal(line, &s.shareHeading); err != nil {
		return nil, err
	}
	for _, name := range s.Clusters {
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
