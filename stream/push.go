package stream

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/fusebox/fusebox/internal/fanout"
	"github.com/fusebox/fusebox/internal/setting"
)

const (
	pushLimit     = 5 * time.Second
	lastPushLimit = 2 * time.Second
)

// Pushed is one snapshot on its way to a turbine.
type Pushed struct {
	Cluster, Instance string
	// Last is set when the instance is shutting down.
	Last bool
	// Frame is the snapshot in the native encoding.
	Frame []byte
}

// PushID returns the id under which turbines list an instance that pushes.
func PushID(instance string) string { return "push:" + instance }

// Query returns all but the frame, as the push route takes it.
func (p *Pushed) Query() string {
	query := url.Values{"cluster": {p.Cluster}, "instance": {p.Instance}}
	if p.Last {
		query.Set("last", "true")
	}
	return query.Encode()
}

// ParsePushed undoes [Pushed.Query].
func ParsePushed(query string, frame []byte) Pushed {
	values, _ := url.ParseQuery(query) // What cannot be read is missing, and is refused as such.
	return Pushed{setting.ValidName(cmp.Or(values.Get("cluster"), "default")), setting.ValidName(values.Get("instance")), values.Get("last") == "true", frame}
}

// PushOption changes how a source is pushed.
type PushOption func(*pusher)

// InCluster names the cluster to join. The default is "default".
func InCluster(name string) PushOption {
	return func(p *pusher) { p.cluster = setting.ValidName(name) }
}

// AsInstance names the instance, which must differ from every other in its cluster. The default
// is the host's name and a random part.
func AsInstance(name string) PushOption {
	return func(p *pusher) { p.instance = setting.ValidName(name) }
}

// OnPushError hears when pushing starts to fail, and with nil when it works again. By default
// failures are silent.
func OnPushError(report func(error)) PushOption { return func(p *pusher) { p.report = report } }

// WithClient sets the client for [Push], such as one with a CA or a bearer token.
func WithClient(client *http.Client) PushOption { return func(p *pusher) { p.client = client } }

type pusher struct {
	cluster, instance string
	report            func(error)
	client            *http.Client
	failing           bool
}

// Push sends a source's snapshots to a turbine, given its base URL, which may hold a user name
// and password. It is for a service that the turbine cannot reach, or a job that is soon over:
//
//	defer stream.Push(reg, "http://turbine:8989", stream.InCluster("jobs"))()
//
// It works on a goroutine of its own, and queues nothing while it is cut off. stop sends a last
// snapshot, waiting 2 s at most, and returns whether that arrived.
func Push(source Source, turbineURL string, options ...PushOption) (stop func() error) {
	p := newPusher(source, options)
	return p.start(source, func(ctx context.Context, pushed Pushed) error { return p.post(ctx, turbineURL, pushed) })
}

// PushWith is [Push] over any transport. send must return when its context ends.
func PushWith(source Source, send func(context.Context, Pushed) error, options ...PushOption) (stop func() error) {
	return newPusher(source, options).start(source, send)
}

func newPusher(source Source, options []PushOption) *pusher {
	host, _ := os.Hostname()
	id := source.Snapshot().Origin
	p := &pusher{cluster: "default", instance: host + "/" + id[:min(8, len(id))], report: func(error) {}, client: http.DefaultClient}
	for _, option := range options {
		option(p)
	}
	return p
}

func (p *pusher) start(source Source, send func(context.Context, Pushed) error) (stop func() error) {
	done := func() {}
	if tracker, ok := source.(interface{ TrackPush() func() }); ok {
		done = tracker.TrackPush()
	}
	sendWithin := func(ctx context.Context, limit time.Duration, frame []byte, last bool) error {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return send(ctx, Pushed{p.cluster, p.instance, last, frame})
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		fanout.New(func() []byte { return Encode(source.Snapshot()) }, source.Changed).Listen(ctx, DefaultInterval, func(frame []byte) error {
			if err := sendWithin(ctx, pushLimit, frame, false); ctx.Err() == nil && p.failing != (err != nil) {
				p.failing = err != nil
				p.report(err)
			}
			return nil
		})
	})
	return sync.OnceValue(func() error {
		defer done()
		cancel()
		running.Wait()
		return sendWithin(context.Background(), lastPushLimit, Encode(source.Snapshot()), true)
	})
}

func (p *pusher) post(ctx context.Context, turbineURL string, pushed Pushed) error {
	address, err := url.Parse(turbineURL)
	if err != nil || address.Host == "" {
		// The URL may hold a password, so the message does not repeat it.
		return fmt.Errorf("stream: give Push a URL such as http://turbine:8989: %w", os.ErrInvalid)
	}
	address = address.JoinPath("api/v1/push")
	address.RawQuery = pushed.Query()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(pushed.Frame))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "text/event-stream")
	response, err := p.client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusNoContent {
		return fmt.Errorf("stream: the turbine answered %s: %s", response.Status, startOf(response.Body))
	}
	return nil
}
