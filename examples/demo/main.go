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
	"sync"
	"syscall"
	"time"

	"github.com/fusebox/fusebox/internal/launch"
	"github.com/fusebox/fusebox/internal/wait"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:7979", "address of the dashboard")
	cluster := flag.Bool("cluster", false, "run three turbines that share the shops over NATS")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *listen, *cluster)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, listen string, cluster bool) error {
	backend := httptest.NewServer(newBackend())
	defer backend.Close()
	running := launch.Group{Output: os.Stderr}
	defer running.Stop()
	ctx, cancel := context.WithCancel(ctx)
	var visitors sync.WaitGroup
	defer visitors.Wait()
	defer cancel()

	zones := []string{"zone-a", "zone-b", "zone-c"}
	turbineCount := 1
	var turbineArgs []string
	if cluster {
		// More shops give each turbine a share worth seeing.
		zones = append(zones, "zone-d", "zone-e", "zone-f", "zone-g", "zone-h", "zone-i")
		turbineCount = 3
		turbineArgs = []string{"--nats", "nats://" + running.Start(ctx, "natsd").Address}
	}
	for _, zone := range zones {
		shop := running.Start(ctx, "shop", "--backend", backend.URL+"/"+zone).Address
		visitors.Go(func() { sendVisitors(ctx, shop) })
		turbineArgs = append(turbineArgs, "shop="+shop)
	}
	var turbine *launch.Server
	dashboardArgs := []string{"--data", running.Folder()}
	for range turbineCount {
		turbine = running.Start(ctx, "turbine", turbineArgs...)
		dashboardArgs = append(dashboardArgs, "--turbine", turbine.URL())
	}
	if running.Err != nil {
		return running.Err
	}
	dashboard := running.StartAt(ctx, "dashboard", listen, dashboardArgs...)
	if running.Err != nil {
		return fmt.Errorf("%w; for another port: make demo LISTEN=127.0.0.1:7980", running.Err)
	}
	fmt.Printf(`
  Dashboard:  %s
  Turbine:    %s/turbine.stream

  Every minute, payments fail on one shop from second 5 to 30, and recommendations
  are slow on all of them from second 20 to 40. Press Ctrl-C to stop.

`, dashboard.URL(), turbine.URL())

	for cluster && running.Err == nil && wait.For(ctx, 20*time.Second) {
		fmt.Print("\n  Killing one turbine. The page says that it is partial until the other two take over.\n\n")
		_ = turbine.Process.Kill()
		if wait.For(ctx, 20*time.Second) {
			fmt.Print("\n  Starting it again. It takes back a third of the shops.\n\n")
			turbine = running.StartAt(ctx, "turbine", turbine.Address, turbineArgs...)
		}
	}
	if running.Err == nil {
		<-ctx.Done()
	}
	return running.Err
}
