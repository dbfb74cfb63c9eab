package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/cmd/internal/feed"
	"github.com/fusebox/fusebox/internal/natslink"
	"github.com/fusebox/fusebox/internal/wire"
	"github.com/fusebox/fusebox/internal/wire/native"
	"github.com/fusebox/fusebox/metrics"
)

const (
	// shareBacklog is how many messages may wait. Past it the client drops them, and we catch up.
	shareBacklog = 16384
	// askAgainAfter is how long a member waits for the answer to a request to catch up.
	askAgainAfter = time.Second
)

// peer is how far another member's streams have been read. Only the goroutine of takeShares uses it.
type peer struct {
	feeds         map[string]*peerFeed
	limits        *wire.Limits
	claims        aggregate.Claims
	claimsVersion int64
	// askedAt is when we last asked to catch up, or saw that under way.
	heardAt, behindSince, askedAt time.Time
	unreadable                    bool
}

type peerFeed struct {
	*feed.Feed
	input *aggregate.Input
}

// closeFeedsBut closes the feeds of the clusters that a share no longer has.
func (p *peer) closeFeedsBut(streams []shareStream) {
	kept := map[string]*peerFeed{}
	for _, stream := range streams {
		kept[stream.Cluster] = p.feeds[stream.Cluster]
	}
	for cluster, f := range p.feeds {
		if kept[cluster] == nil {
			f.Release()
			f.input.Close()
			delete(p.feeds, cluster)
		}
	}
}

// takeShares reads the shares that are for all and those that are for this member alone, from one
// channel, which keeps each sender's in order.
func (m *Member) takeShares(ctx context.Context, parts <-chan *nats.Msg) {
	assembler, peers := m.newAssembler(), map[string]*peer{}
	forget := func(silentFor time.Duration) {
		for id, p := range peers {
			if time.Since(p.heardAt) >= silentFor {
				p.closeFeedsBut(nil)
				delete(peers, id)
			}
		}
	}
	defer forget(0)
	tick := time.NewTicker(renewEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			forget(shareLife + renewEvery)
		case part := <-parts:
			message, complete, _ := assembler.Add(part)
			if !complete || message.Label == m.id {
				continue
			}
			if peers[message.Label] == nil {
				peers[message.Label] = &peer{feeds: map[string]*peerFeed{}, limits: m.options.Limits.Unshared()}
			}
			m.takeShare(peers[message.Label], message)
		}
	}
}

func (m *Member) takeShare(p *peer, message natslink.Message) {
	sender, hasLeft := message.Label, len(message.Body) == 0
	p.heardAt = time.Now()
	heading, err := decodeShare(message.Body)
	var reached map[string]metrics.Position
	if err == nil {
		reached, err = m.readStreams(p, heading.Streams)
	}
	if err != nil && !hasLeft && !p.unreadable {
		m.options.Log.Warn("cannot read another turbine's share", "reason", err)
	}
	p.unreadable = err != nil
	switch {
	case err != nil:
		p.closeFeedsBut(nil)
		m.update(func() { delete(m.shares, sender) })
	case heading.OnlyBacklog:
		p.askedAt = time.Now()
	default:
		p.closeFeedsBut(heading.Streams)
		s := p.newShare(heading, len(reached) > 0)
		m.update(func() { m.setShare(sender, s) })
		if s.rollups == nil && time.Since(p.askedAt) >= askAgainAfter {
			request, _ := json.Marshal(reached)          // Numbers and strings cannot fail.
			_ = m.send(catchUpTopic+"."+sender, request) // Failing that, we ask again.
			p.askedAt = time.Now()
		}
	}
}

// readStreams returns the position that has been reached in each cluster in which we are behind.
func (m *Member) readStreams(p *peer, streams []shareStream) (reached map[string]metrics.Position, err error) {
	reached = map[string]metrics.Position{}
	for _, stream := range streams {
		f := p.feeds[stream.Cluster]
		if f == nil {
			input := m.options.Aggregator.NewInput(stream.Cluster, "", aggregate.FromPeer)
			instance := &feed.Instance{Output: input, OnChange: func() {}, Limits: p.limits}
			f = &peerFeed{instance.NewFeed(false), input}
			p.feeds[stream.Cluster] = f
		}
		err := f.ReadMessage(stream.events)
		if behind, ok := errors.AsType[*native.CatchUpError](err); ok {
			reached[stream.Cluster] = behind.Since
		} else if err != nil {
			return nil, err
		}
	}
	return reached, nil
}

func (p *peer) newShare(heading shareHeading, isBehind bool) *share {
	if heading.Claims != nil {
		p.claims, p.claimsVersion = heading.Claims, heading.ClaimsVersion
	}
	isBehind = isBehind || p.claimsVersion != heading.ClaimsVersion
	s := &share{shareHeading: heading, arrivedAt: time.Now()}
	s.Streams, s.Claims, s.ClaimsVersion = nil, p.claims, p.claimsVersion
	if isBehind {
		if p.behindSince.IsZero() {
			p.behindSince = time.Now()
		}
		s.behindSince = p.behindSince
		return s
	}
	p.behindSince, p.askedAt, s.rollups = time.Time{}, time.Time{}, map[string]*metrics.Snapshot{}
	for _, stream := range heading.Streams {
		if !stream.OnlyDeltas {
			var merger metrics.Merger
			p.feeds[stream.Cluster].AddTo(&merger)
			s.rollups[stream.Cluster] = merger.Take()
		}
	}
	return s
}
