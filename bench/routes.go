package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/fusebox/fusebox/internal/history"
	"github.com/fusebox/fusebox/internal/launch"
	"github.com/fusebox/fusebox/metrics"
)

const firstCommand = "Service00000Command"

// timeRoute races a route against a server that has the same reply ready.
func timeRoute(ctx context.Context, url string) (raced, error) {
	var reply []byte
	if err := get(ctx, http.DefaultClient, url, func(r io.Reader) (err error) {
		reply, err = io.ReadAll(r)
		return err
	}); err != nil {
		return raced{}, err
	}
	ready := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(reply) }))
	defer ready.Close()
	fetch := func(url string) contender { return func() bool { return get(ctx, plainClient, url, discard) == nil } }
	return race(ctx, fetch(url), fetch(ready.URL), 1, 3)
}

var plainClient = &http.Client{Transport: &http.Transport{DisableCompression: true}}

func benchRoutes(ctx context.Context, r *report) error {
	const cluster = "/api/v1/clusters/default/"
	routes := []string{"/api/v1/clusters", cluster + "commands", cluster + "pools", cluster + "instances", cluster + "command?name=" + firstCommand, "/metrics"}
	rows := [][]string{{"ROUTE (THE SAME BYTES, READY MADE)"}}
	for _, route := range routes {
		rows = append(rows, []string{route})
	}
	for _, f := range []fleet{{500, 4, java}, {5000, 4, java}, {2, 1000, java}, {2, 10_000, java}} {
		var c launch.Group
		dashboard := startDashboard(ctx, &c, f.emit(ctx, &c)...)
		rows[0] = append(rows[0], fmt.Sprintf("%d x %d", f.instances, f.commands))
		if c.Err == nil {
			c.Err = awaitHosts(ctx, dashboard, f.instances)
		}
		time.Sleep(warmUp)
		for i := 0; i < len(routes) && c.Err == nil; i++ {
			var took raced
			took, c.Err = timeRoute(ctx, dashboard.URL()+routes[i])
			rows[i+1] = append(rows[i+1], nanos(took.ours)+" ("+nanos(took.theirs)+")")
		}
		c.Stop()
		if c.Err != nil {
			return c.Err
		}
	}
	for _, row := range rows {
		r.row(row...)
	}
	return cmp.Or(r.print(), benchViewers(ctx, r))
}

func benchViewers(ctx context.Context, r *report) error {
	var c launch.Group
	defer c.Stop()
	dashboard := startDashboard(ctx, &c, fleet{2, 1000, java}.emit(ctx, &c)...)
	if c.Err != nil {
		return c.Err
	}
	var cores []float64
	for _, more := range []int{1, 199} {
		for range more {
			socket, err := dialSocket(ctx, dashboard)
			if err != nil {
				return err
			}
			defer func() { _ = socket.Close() }()
			go func() { _ = discard(socket.NetConn()) }()
		}
		time.Sleep(warmUp)
		// This spans one write of the history.
		shares, err := cpuShares(5*time.Second, dashboard)
		if err != nil {
			return err
		}
		cores = append(cores, shares[0])
	}
	r.row("DASHBOARD WITH 1,000 COMMANDS", "1 VIEWER", "200 VIEWERS", "RATIO", "GOAL", "")
	r.row("cores", fmt.Sprintf("%.3f", cores[0]), fmt.Sprintf("%.3f", cores[1]), times(cores[1]/cores[0]), "3x", r.verdict(cores[1] <= 3*cores[0]))
	return nil
}

func benchHistory(ctx context.Context, r *report) error {
	r.row("A FULL WEEK OF HISTORY", "FILE", "A SAMPLE", "A WRITE", "START-UP", "READING THE FILE", "10-MINUTE CHART", "7-DAY CHART", "GOAL", "")
	for _, commands := range []int{100, 1000} {
		if err := measureHistory(ctx, r, commands); err != nil {
			return err
		}
	}
	return nil
}

func measureHistory(ctx context.Context, r *report, commands int) error {
	var c launch.Group
	defer c.Stop()
	config := history.DefaultConfig()
	config.Dir = c.Folder()
	sample, write, err := fillHistory(config, commands)
	if err != nil {
		return err
	}
	began := time.Now()
	file, err := os.ReadFile(filepath.Join(config.Dir, "history.db"))
	reading, targets := time.Since(began), fleet{1, commands, java}.emit(ctx, &c)
	began = time.Now()
	dashboard := c.Start(ctx, "dashboard", append(targets, "--data", config.Dir)...)
	if err := cmp.Or(err, c.Err, get(ctx, plainClient, dashboard.URL()+"/healthz", discard)); err != nil {
		return err
	}
	startUp := time.Since(began)
	recent, recentErr := timeChart(ctx, dashboard, "10m", 500)
	week, err := timeChart(ctx, dashboard, "168h", 1000)
	r.row(fmt.Sprint(commands, " commands"), fmt.Sprintf("%d MB", len(file)/1e6), nanos(sample), nanos(write), nanos(float64(startUp)),
		nanos(float64(reading)), nanos(recent), nanos(week), "300 ms", r.verdict(week <= 300e6))
	return cmp.Or(recentErr, err)
}

// timeChart times the first request, which finds none of its pages mapped.
func timeChart(ctx context.Context, dashboard *launch.Server, span string, fewest int) (float64, error) {
	var reply struct{ Points []struct{} }
	began := time.Now()
	err := getJSON(ctx, dashboard.URL()+"/api/v1/clusters/default/history?command="+firstCommand+"&from="+span, &reply)
	if err == nil && len(reply.Points) < fewest {
		err = fmt.Errorf("only %d points in %s", len(reply.Points), span)
	}
	return float64(time.Since(began)), err
}

// fillHistory records each stretch of the last week just often enough to fill the tier that keeps it.
func fillHistory(config history.Config, commands int) (sample, write float64, err error) {
	h, err := history.Open(config, slog.Default())
	if err != nil {
		return 0, 0, err
	}
	defer h.Close()
	source := &randomSource{rand.New(rand.NewPCG(1, 2)), commands, 0.7}
	rollups := map[string]*metrics.Snapshot{"default": source.Snapshot()}
	var samples, writes []float64
	at, n := time.Now().Add(-7*24*time.Hour), 0
	for _, stretch := range [][2]time.Duration{{24 * time.Hour, 10 * time.Minute}, {3 * time.Hour, time.Minute}, {15 * time.Minute, 10 * time.Second}, {0, time.Second}} {
		for ; time.Since(at) > stretch[0]; at = at.Add(stretch[1]) {
			began := time.Now()
			h.Record(at, rollups)
			samples = append(samples, float64(time.Since(began)))
			n++
			if n%25 == 0 || (time.Since(at) < 2*time.Minute && n%5 == 0) {
				began = time.Now()
				h.Write(at)
				writes = append(writes, float64(time.Since(began)))
			}
		}
	}
	if problem := h.Problem(); problem != "" {
		err = fmt.Errorf("filling the store: %s", problem)
	}
	return median(samples[len(samples)-100:]), median(writes[len(writes)-15:]), err
}
