package program

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/discovery"
	"github.com/fusebox/fusebox/internal/access"
	"github.com/fusebox/fusebox/internal/api"
	"github.com/fusebox/fusebox/internal/natslink"
	"github.com/fusebox/fusebox/internal/settings"
	"github.com/fusebox/fusebox/internal/shard"
	"github.com/fusebox/fusebox/stream"
)

// firstListLimit is how long serving waits for the providers, so that the first request usually
// finds its cluster.
const firstListLimit = time.Second

// Running is a program that is about to serve.
type Running struct {
	Settings *settings.Settings
	Server   *api.Server
	Log      *slog.Logger
	ctx      context.Context
	tasks    sync.WaitGroup
}

// Go runs a task, whose context ends when the program stops. The program waits for it.
func (r *Running) Go(task func(context.Context)) { r.tasks.Go(func() { task(r.ctx) }) }

// Serve follows what the flags name, and serves the routes that routes returns until ctx ends.
func Serve(ctx context.Context, about About, flags *Flags, stderr io.Writer, routes func(*Running) (http.Handler, error)) error {
	s, providers, err := flags.load(about.DefaultListen)
	if err != nil {
		return err
	}
	guard, err := access.New(s.Access, s.Listen)
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(stderr, nil))
	server, err := newServer(s, log)
	if err != nil {
		return err
	}
	defer server.Aggregator.Close()
	listener, err := listen(ctx, s.Listen, guard.TLS)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()

	ctx, stop := context.WithCancel(ctx)
	r := &Running{Settings: s, Server: server, Log: log, ctx: ctx}
	defer r.tasks.Wait()
	defer stop()
	if err := r.joinFleet(); err != nil {
		return err
	}
	handler, err := routes(r)
	if err != nil {
		return err
	}
	scheme := map[bool]string{false: "http://", true: "https://"}[guard.TLS != nil]
	log.Info("listening", "url", scheme+listener.Addr().String())
	for _, warning := range s.Warnings {
		log.Warn(warning)
	}
	if len(providers) == 0 && s.NATS.URL == "" && !s.AcceptPush {
		log.Warn("no targets, so there is nothing to show; add one such as localhost:8080 (see --help)")
	}
	r.follow(providers)
	return serveUntilDone(ctx, listener, guard.Wrap(handler, s.Limits.Clients), log)
}

func newServer(s *settings.Settings, log *slog.Logger) (*api.Server, error) {
	client, err := s.Auth.Client()
	if err != nil {
		return nil, fmt.Errorf("auth: %w", err)
	}
	fleet := aggregate.New(aggregate.Options{
		Client: client, Log: log, Limits: &s.Limits.Limits, MaxInstances: s.Limits.Instances, StaleAfter: s.Intervals.Stale, Clusters: s.ClusterNames(),
	})
	server := &api.Server{
		Aggregator: fleet, Client: client, Interval: s.Intervals.Stream, MaxPushBytes: int64(s.Limits.EventBytes), MaxRange: s.Limits.HistoryRange,
	}
	if s.AcceptPush {
		server.Push = func(_ context.Context, pushed stream.Pushed) error { return fleet.Push(pushed) }
	}
	return server, nil
}

func (r *Running) follow(providers []discovery.Provider) {
	answered := make(chan struct{}, len(providers))
	for _, provider := range providers {
		first := sync.OnceFunc(func() { answered <- struct{}{} })
		r.Go(func(ctx context.Context) {
			provider.Run(ctx, func(targets []discovery.Target, err error) {
				r.Server.Aggregator.Update(provider.Name, targets, err)
				first()
			})
		})
	}
	patience, done := context.WithTimeout(r.ctx, firstListLimit)
	defer done()
	for range providers {
		select {
		case <-answered:
		case <-patience.Done():
		}
	}
}

func (r *Running) joinFleet() error {
	s := r.Settings
	if s.NATS.URL == "" {
		return nil
	}
	conn, err := connectNATS(&s.NATS)
	if err != nil {
		return err
	}
	member := shard.New(conn, s.NATS.Fleet, r.Server.Aggregator, &s.Limits.Limits, r.Log)
	r.Server.AskPeers = member.Ask
	if s.AcceptPush {
		r.Server.Push = func(ctx context.Context, pushed stream.Pushed) error {
			// Only here can the pusher still be told what is wrong.
			if _, err := stream.Decode(pushed.Frame, &s.Limits.Limits); err != nil {
				return err
			}
			if err := member.Push(ctx, pushed); err != nil {
				return fmt.Errorf("%w: %w", api.ErrUnavailable, err)
			}
			return nil
		}
	}
	r.Go(func(ctx context.Context) {
		defer conn.Close()
		if err := member.Run(ctx, r.Server.Answer); err != nil {
			r.Log.Error("cannot share the fleet", "reason", err)
		}
	})
	return nil
}

func connectNATS(n *settings.NATS) (*nats.Conn, error) {
	auth := &n.Auth
	secure, err := auth.TLS()
	if err != nil {
		return nil, fmt.Errorf("nats.auth: %w", err)
	}
	var options []nats.Option
	if cmp.Or(auth.CAFile, auth.CertFile, auth.ServerName) != "" {
		options = append(options, nats.Secure(secure))
	}
	// A file that cannot be read at a reconnection gives an empty secret, which the server refuses.
	switch {
	case n.CredentialsFile != "":
		options = append(options, nats.UserCredentials(n.CredentialsFile))
	case auth.Username != "":
		options = append(options, nats.UserInfoHandler(func() (string, string) {
			password, _, _ := auth.Secrets()
			return auth.Username, password
		}))
	case cmp.Or(auth.Token, auth.TokenFile) != "":
		options = append(options, nats.TokenHandler(func() string {
			_, token, _ := auth.Secrets()
			return token
		}))
	}
	return natslink.Connect(n.URL, options...)
}
