package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/discovery"
)

const (
	shutdownLimit = 2 * time.Second
	// firstListLimit is how long serving waits for the providers, so that the first request
	// usually finds its cluster.
	firstListLimit = time.Second
)

// Serve follows the targets on the command line and those of some turbines, and serves
// routes over them until ctx ends.
func Serve(ctx context.Context, flags *Flags, turbines []string, stderr io.Writer, routes func(*aggregate.Aggregator) http.Handler) error {
	client := aggregate.NewClient()
	targets, err := parseEach(flags.Targets, discovery.ParseTarget)
	if err != nil {
		return err
	}
	providers, err := parseEach(turbines, func(address string) (discovery.Provider, error) {
		return discovery.NewTurbine(address, client)
	})
	if err != nil {
		return err
	}
	listener, err := listen(ctx, flags.Listen)
	if err != nil {
		return err
	}

	log := slog.New(slog.NewTextHandler(stderr, nil))
	log.Info("listening", "url", "http://"+listener.Addr().String(), "targets", len(targets))
	fleet := aggregate.New(client, log)
	defer fleet.Close()
	if len(targets) > 0 {
		fleet.Update("command line", targets, nil)
	} else if len(providers) == 0 {
		log.Warn("no targets, so there is nothing to show; add one such as localhost:8080 (see --help)")
	}
	defer poll(ctx, fleet, providers)()
	return serveUntilDone(ctx, listener, routes(fleet), log)
}

func parseEach[T any](texts []string, parse func(string) (T, error)) ([]T, error) {
	values := make([]T, len(texts))
	for i, text := range texts {
		var err error
		if values[i], err = parse(text); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	// To net.Listen an empty address means every interface, which nobody should get by accident.
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("--listen %q: write HOST:PORT, such as 127.0.0.1:8080", address)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is already in use: stop the program that has it, or choose another port with --listen", address)
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("not allowed to listen on %s: choose a port above 1023 with --listen", address)
	case err != nil:
		return nil, fmt.Errorf("%w: change --listen to an address and port of this machine", err)
	}
	return listener, nil
}

// poll keeps the fleet up to date with some providers until stop is called.
func poll(ctx context.Context, fleet *aggregate.Aggregator, providers []discovery.Provider) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var pollers sync.WaitGroup
	answered := make(chan struct{}, len(providers))
	for _, provider := range providers {
		first := sync.OnceFunc(func() { answered <- struct{}{} })
		pollers.Go(func() {
			discovery.Poll(ctx, provider, func(targets []discovery.Target, err error) {
				fleet.Update(provider.Name(), targets, err)
				first()
			})
		})
	}
	patience, done := context.WithTimeout(ctx, firstListLimit)
	defer done()
	for range providers {
		select {
		case <-answered:
		case <-patience.Done():
		}
	}
	return func() {
		cancel()
		pollers.Wait()
	}
}

func serveUntilDone(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	// Shutdown does not wait for WebSockets, which are no longer the server's.
	var requests sync.WaitGroup
	defer requests.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			defer requests.Done()
			handler.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		WriteTimeout:      30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	log.Info("stopping")
	patience, done := context.WithTimeout(context.WithoutCancel(ctx), shutdownLimit)
	defer done()
	if server.Shutdown(patience) != nil {
		// Only a client that is stuck, or has sent nothing, can still be here.
		_ = server.Close()
	}
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
