package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/fusebox/fusebox/internal/launch"
)

const firstCommand = "Service00000Command"

// timeRoute compares a route with a server that has the same reply ready.
func timeRoute(ctx context.Context, url string) (comparison, error) {
	var reply []byte
	if err := get(ctx, http.DefaultClient, url, func(r io.Reader) (err error) {
		reply, err = io.ReadAll(r)
		return err
	}); err != nil {
		return comparison{}, err
	}
	ready := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(reply) }))
	defer ready.Close()
	fetch := func(url string) contender { return func() bool { return get(ctx, plainClient, url, discard) == nil } }
	return compare(ctx, fetch(url), fetch(ready.URL), 1, 3)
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
			var took comparison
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
