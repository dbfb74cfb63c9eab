package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/internal/launch"
	"github.com/fusebox/fusebox/internal/wait"
	"github.com/fusebox/fusebox/stream"
)

const (
	soakHosts, soakViewers, soakCommands = 50, 10, 50
	// drainTime lets a host's last calls pass through its window, so that the totals can be exact.
	drainTime = 13 * time.Second
)

// soakFleet is real services, each replaced about once a minute, listed in a targets file.
type soakFleet struct {
	path         string
	calls, lives atomic.Int64

	mu     sync.Mutex
	listed []string
	err    error
}

func (f *soakFleet) list(change func([]string) []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listed = change(f.listed)
	f.err = cmp.Or(f.err, os.WriteFile(f.path+".new", []byte("#\n"+strings.Join(f.listed, "\n")), 0o600), os.Rename(f.path+".new", f.path))
}

func (f *soakFleet) live(ctx context.Context) {
	reg := breaker.NewRegistry()
	server := httptest.NewServer(stream.Handler(reg))
	defer server.Close()
	defer func() { _ = server.Config.Close() }()
	f.list(func(all []string) []string { return append(all, server.URL) })
	defer f.list(func(all []string) []string {
		return slices.DeleteFunc(all, func(url string) bool { return url == server.URL })
	})
	// Besides the command that is counted there are others, one of them this host's alone, which trips.
	own := reg.Command(fmt.Sprint("Own", f.lives.Add(1)))
	life, end := context.WithTimeout(ctx, 30*time.Second+rand.N(time.Minute))
	defer end()
	for wait.For(life, 5*time.Second); wait.For(life, 100*time.Millisecond); f.calls.Add(1) {
		for _, command := range []*breaker.Command{reg.Command("Get"), reg.Command(fmt.Sprint("Other", rand.IntN(soakCommands)))} {
			_, _ = breaker.Do(context.WithoutCancel(ctx), command, doNothing)
		}
		_, _ = breaker.Do(life, own, fail)
	}
	time.Sleep(drainTime)
}

// soak runs a churning fleet under a turbine and a dashboard with viewers, and checks that nothing grows or is lost.
func soak(ctx context.Context, length time.Duration) error {
	var c launch.Group
	defer c.Stop()
	f := &soakFleet{path: filepath.Join(c.Folder(), "targets")}
	f.list(slices.Clone)
	// The cluster is declared, so that it is there to ask about when its last host has gone.
	config := filepath.Join(c.Folder(), "turbine.yml")
	c.Err = cmp.Or(c.Err, os.WriteFile(config, []byte("clusters: {default: {}}"), 0o600))
	turbine := c.Start(ctx, "turbine", "--targets", f.path, "--config", config)
	dashboard := startDashboard(ctx, &c, "--turbine", turbine.URL())
	browser, quit := startBrowser(ctx)
	defer quit()
	if err := cmp.Or(c.Err, f.err, chromedp.Do(browser, chromedp.Navigate(dashboard.URL()))); err != nil {
		return err
	}

	running, stop := context.WithTimeout(ctx, length)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop()
	for i := range soakHosts + soakViewers {
		tasks.Go(func() {
			for running.Err() == nil {
				if i < soakHosts {
					f.live(running)
				} else {
					view(running, dashboard)
				}
			}
		})
	}
	var r report
	err := watchSoak(ctx, &r, length, browser, turbine, dashboard)
	stop()
	tasks.Wait()
	var history struct{ Points []struct{ Calls float64 } }
	err = cmp.Or(err, f.err, r.print(), getJSON(ctx, fmt.Sprintf("%s/api/v1/clusters/default/history?command=Get&from=%s", dashboard.URL(), 2*length+time.Hour), &history))
	var recorded float64
	for _, point := range history.Points {
		recorded += point.Calls
	}
	truth := float64(f.calls.Load())
	r.row("HOSTS STARTED", "CALLS MADE", "CALLS IN HISTORY", "GOAL", "")
	r.row(fmt.Sprint(f.lives.Load()), fmt.Sprintf("%.0f", truth), fmt.Sprintf("%.0f", recorded), "within 0.5%", r.verdict(math.Abs(recorded-truth) <= truth/200))
	err = cmp.Or(err, r.print())
	if err == nil && r.missed > 0 {
		return errors.New("something grew or was lost")
	}
	return err
}

// view is a viewer who stays a few seconds.
func view(ctx context.Context, dashboard *launch.Server) {
	ctx, leave := context.WithTimeout(ctx, time.Second+rand.N(10*time.Second))
	defer leave()
	if socket, err := dialSocket(ctx, dashboard); err == nil {
		defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
		_ = get(ctx, plainClient, dashboard.URL()+"/api/v1/clusters/default/command?name=Get", discard)
		_ = discard(socket.NetConn())
	}
	<-ctx.Done()
}

// watchSoak compares the last third of the run with the middle one, by which time caches are full.
func watchSoak(ctx context.Context, r *report, length time.Duration, browser context.Context, servers ...*launch.Server) error { //nolint:revive // The browser is a context too.
	const looks = 60
	figures := map[string][]float64{}
	for i := 0; i < looks && wait.For(ctx, length/(looks+1)); i++ {
		for j, server := range servers {
			var text []byte
			if err := get(ctx, plainClient, server.URL()+"/metrics", func(r io.Reader) (err error) {
				text, err = io.ReadAll(r)
				return err
			}); err != nil {
				return err
			}
			for _, name := range []string{"process_resident_memory_bytes", "go_goroutines", "process_open_fds"} {
				var value float64
				_, rest, _ := strings.Cut(string(text), "\n"+name+" ")
				if _, err := fmt.Sscan(rest, &value); err != nil {
					return err
				}
				key := []string{"turbine ", "dashboard "}[j] + name
				figures[key] = append(figures[key], value)
			}
		}
		heap, err := inPage(browser, `gc(); return shown("#link") === "Live" ? performance.memory.usedJSHeapSize : NaN`)
		if err != nil {
			return err
		}
		figures["browser heap bytes"] = append(figures["browser heap bytes"], heap)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	r.row("MEDIAN OF EACH THIRD", "FIRST", "MIDDLE", "LAST", "GOAL", "")
	for _, name := range slices.Sorted(maps.Keys(figures)) {
		v := figures[name]
		first, middle, last := median(v[:looks/3]), median(v[looks/3:2*looks/3]), median(v[2*looks/3:])
		r.row(name, fmt.Sprintf("%.0f", first), fmt.Sprintf("%.0f", middle), fmt.Sprintf("%.0f", last), "+20% at most", r.verdict(last <= 1.2*middle))
	}
	return nil
}
