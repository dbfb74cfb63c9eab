// Command shop is an example service. It builds a product page and takes payments by calling
// a backend, and stays useful when parts of that backend do not.
package main

import (
	"context"
	"flag"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/stream"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "address to serve on")
	backendURL := flag.String("backend", "http://127.0.0.1:9000/zone-a", "base URL of the backend")
	flag.Parse()
	if err := run(*listen, *backendURL); err != nil {
		slog.Error("shop failed", "error", err)
		os.Exit(1)
	}
}

func run(listen, backendURL string) error {
	reg := breaker.NewRegistry()
	reg.OnStateChange(func(change breaker.StateChange) {
		slog.Info("circuit changed", "shop", listen, "command", change.Command, "to", change.To)
	})
	shop := newShop(reg, backendURL)

	mux := http.NewServeMux()
	mux.HandleFunc("GET /products/{id}", shop.productPage)
	mux.HandleFunc("POST /checkout", shop.checkout)
	mux.Handle("/hystrix.stream", stream.Handler(reg))
	// The stream needs nothing special from the server: it outlives the write timeout, and
	// ends when Shutdown is called.
	server := &http.Server{Addr: listen, Handler: mux, ReadHeaderTimeout: 5 * time.Second, WriteTimeout: 5 * time.Second}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}
