package fleet_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fusebox/fusebox/cmd/internal/fleet"
)

const lease = 6 * time.Second

// server stands in for NATS in a synctest bubble. As NATS does, it delivers each subscriber's messages
// in order and at most once, refuses one that is too large, and forgets a member whose lease has ended.
type server struct {
	// delay is how long a message is on its way.
	delay  func() time.Duration
	closed <-chan struct{}
	// noRosterAtFirst is what a new connection's noRoster starts as.
	noRosterAtFirst bool

	mu            sync.Mutex
	down          bool
	leases        map[string]time.Time
	subscriptions map[string]map[*subscription]bool
}

type subscription struct {
	owner *connection
	take  func(*nats.Msg)
}

// connection is a fleet.Broker.
type connection struct {
	server *server
	// cutOff drops what is sent in either direction.
	cutOff atomic.Bool
	// noRoster fails only the requests to JetStream.
	noRoster atomic.Bool
	inbox    chan func()
}

func newServer(t *testing.T) *server {
	return &server{closed: t.Context().Done(), delay: func() time.Duration { return ms }, leases: map[string]time.Time{}, subscriptions: map[string]map[*subscription]bool{}}
}

// setDown loses the roster, which is in memory.
func (s *server) setDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
	clear(s.leases)
}

func (s *server) connect() *connection {
	c := &connection{server: s, inbox: make(chan func(), 10_000)}
	c.noRoster.Store(s.noRosterAtFirst)
	go func() {
		for {
			select {
			case deliver := <-c.inbox:
				deliver()
			case <-s.closed:
				return
			}
		}
	}()
	return c
}

func (c *connection) IsConnected() bool {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	return !c.server.down && !c.cutOff.Load()
}

// MaxPayload is small enough that shares are split.
func (*connection) MaxPayload() int64 { return 4096 }

func (*connection) FlushWithContext(context.Context) error { return nil }

func (c *connection) PublishMsg(message *nats.Msg) error {
	if !c.IsConnected() {
		return nats.ErrReconnectBufExceeded
	}
	if int64(len(message.Data)) > c.MaxPayload() {
		return nats.ErrMaxPayload
	}
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	due := time.Now().Add(c.server.delay())
	for s := range c.server.subscriptions[message.Subject] {
		s.owner.inbox <- func() {
			select {
			case <-time.After(time.Until(due)):
			case <-c.server.closed:
			}
			if s.owner.IsConnected() {
				s.take(message)
			}
		}
	}
	return nil
}

func (c *connection) Subscribe(subject string, take func(*nats.Msg)) (unsubscribe func(), err error) {
	s := &subscription{c, take}
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if c.server.subscriptions[subject] == nil {
		c.server.subscriptions[subject] = map[*subscription]bool{}
	}
	c.server.subscriptions[subject][s] = true
	return func() {
		c.server.mu.Lock()
		defer c.server.mu.Unlock()
		delete(c.server.subscriptions[subject], s)
	}, nil
}

func (c *connection) SubscribeChan(subject string, into chan *nats.Msg) (unsubscribe func(), err error) {
	return c.Subscribe(subject, func(message *nats.Msg) {
		select {
		case into <- message:
		default:
		}
	})
}

func (c *connection) Renew(_ context.Context, member string) (fleet.Roster, error) {
	if !c.IsConnected() || c.noRoster.Load() {
		return fleet.Roster{}, nats.ErrNoServers
	}
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.server.leases[member] = time.Now()
	maps.DeleteFunc(c.server.leases, func(_ string, renewed time.Time) bool { return time.Since(renewed) > lease })
	return fleet.Roster{Members: slices.Sorted(maps.Keys(c.server.leases)), FleetID: "id"}, nil
}

func (c *connection) Leave(_ context.Context, member string) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	delete(c.server.leases, member)
}
