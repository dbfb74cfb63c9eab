package push

import (
	"context"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/fusebox/fusebox/internal/fanout"
	"github.com/fusebox/fusebox/internal/wire/native"
	"github.com/fusebox/fusebox/metrics"
)

const (
	sendTimeout     = 5 * time.Second
	lastSendTimeout = 2 * time.Second
)

// Registry is what is pushed: see stream.Pushable.
type Registry interface {
	Snapshot() *metrics.Snapshot
	Changed() <-chan struct{}
	TrackPush() (done func())
}

// Sender pushes one instance's snapshots. Its exported fields are what the options of package stream set.
type Sender struct {
	Cluster, Instance string
	// OnError hears when sending starts to fail, and with nil when it works again.
	OnError func(error)
	// Client is for a sender that goes over HTTP.
	Client *http.Client

	from Registry
}

// NewSender returns a sender with the defaults, and then the options, applied.
func NewSender[Option ~func(*Sender)](from Registry, options []Option) *Sender {
	host, _ := os.Hostname()
	origin := from.Snapshot().Origin
	s := &Sender{
		Cluster: DefaultCluster, Instance: host + "/" + origin[:min(8, len(origin))],
		OnError: func(error) {}, Client: http.DefaultClient, from: from,
	}
	for _, option := range options {
		option(s)
	}
	return s
}

// Start sends a snapshot at each interval and after each change of a circuit, on a goroutine of its
// own. send must return when its context ends. stop sends a last snapshot, and returns send's error for it.
func (s *Sender) Start(interval time.Duration, send func(context.Context, Report) error) (stop func() error) {
	done := s.from.TrackPush()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { s.run(ctx, interval, send) })
	return sync.OnceValue(func() error {
		defer done()
		cancel()
		running.Wait()
		last, cancelLast := context.WithTimeout(context.Background(), lastSendTimeout)
		defer cancelLast()
		return send(last, Report{s.Cluster, s.Instance, true, s.frame()})
	})
}

func (s *Sender) frame() []byte { return native.Encode(s.from.Snapshot()) }

func (s *Sender) run(ctx context.Context, interval time.Duration, send func(context.Context, Report) error) {
	failing := false
	fanout.New(s.frame, s.from.Changed).Listen(ctx, interval, func(frame []byte) error {
		limited, cancel := context.WithTimeout(ctx, sendTimeout)
		defer cancel()
		err := send(limited, Report{s.Cluster, s.Instance, false, frame})
		if ctx.Err() == nil && failing != (err != nil) {
			failing = err != nil
			s.OnError(err)
		}
		return nil
	})
}
