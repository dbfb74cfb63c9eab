// Command demo runs three shops (examples/shop) against a backend that fails and recovers,
// with a turbine and a dashboard over them. "make demo" builds and starts it.
package main

import (
	"context"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/fusebox/fusebox/internal/launch"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:7979", "address of the dashboard")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *listen)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, listen string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	data, err := os.MkdirTemp("", "fusebox-demo")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(data) }()
	backend := httptest.NewServer(newBackend())
	defer backend.Close()

	var programs []*launch.Server
	defer func() {
		for _, program := range slices.Backward(programs) {
			_ = program.Stop()
		}
	}()
	ctx, cancel := context.WithCancel(ctx)
	var visitors sync.WaitGroup
	defer visitors.Wait()
	defer cancel()
	start := func(name, address string, args ...string) (string, error) {
		program, err := launch.Start(ctx, filepath.Join(filepath.Dir(self), name), address, os.Stderr, args...)
		if err != nil {
			return "", err
		}
		programs = append(programs, program)
		return program.Address, nil
	}

	var targets []string
	for _, zone := range []string{"zone-a", "zone-b", "zone-c"} {
		shop, err := start("shop", launch.AnyPort, "--backend", backend.URL+"/"+zone)
		if err != nil {
			return err
		}
		visitors.Go(func() { sendVisitors(ctx, shop) })
		targets = append(targets, "shop="+shop)
	}
	turbine, err := start("turbine", launch.AnyPort, targets...)
	if err != nil {
		return err
	}
	dashboard, err := start("dashboard", listen, "--data", data, "--turbine", "http://"+turbine)
	if err != nil {
		return fmt.Errorf("%w; for another port: make demo LISTEN=127.0.0.1:7980", err)
	}
	fmt.Printf(`
  Dashboard:  http://%s
  Turbine:    http://%s/turbine.stream

  Every minute, payments fail on one shop from second 5 to 30, and recommendations
  are slow on all three from second 20 to 40. Press Ctrl-C to stop.

`, dashboard, turbine)
	<-ctx.Done()
	return nil
}
