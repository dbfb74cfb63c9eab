package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/fusebox/fusebox/internal/launch"
	"github.com/fusebox/fusebox/internal/wait"
)

const (
	soakViewers = 10
	// recordedWithin is how long history has to take the last calls, and to find that a host has fallen silent.
	// It is read once, since waiting for the totals to match would miss calls that are counted again later.
	recordedWithin = 10 * time.Second
)

// soak runs hosts that come and go under programs that fail, and checks that nothing grows or is lost.
func soak(ctx context.Context, length time.Duration) error {
	log, err := os.CreateTemp("", "fusebox-soak-*.log")
	if err != nil {
		return err
	}
	err = errors.Join(runSoak(ctx, &launch.Group{Output: log}, length), log.Close())
	if err != nil {
		return fmt.Errorf("%w; the programs' log is %s", err, log.Name())
	}
	return os.Remove(log.Name())
}

func runSoak(ctx context.Context, g *launch.Group, length time.Duration) error {
	defer g.Stop()
	d, err := deploy(ctx, g)
	if err != nil {
		return err
	}
	browser, quit := startBrowser(ctx)
	defer quit()
	if err := chromedp.Do(browser, chromedp.Navigate(d.steadyDashboard.URL()+"/?cluster="+exactCluster)); err != nil {
		return err
	}

	began := time.Now()
	running, stop := context.WithTimeout(ctx, length)
	defer stop()
	hosts, faults, usage := newSoakHosts(d), newFaults(d), resourceUsage{}
	var tasks sync.WaitGroup
	var errs [3]error
	for i, task := range []func() error{
		func() error { return hosts.run(ctx, running.Done()) },
		func() error { return faults.run(ctx, running.Done()) },
		func() error { return usage.watch(ctx, running, d, browser, length) },
	} {
		tasks.Go(func() {
			defer stop()
			errs[i] = task()
		})
	}
	for range soakViewers {
		tasks.Go(func() {
			for running.Err() == nil {
				view(running, d.steadyDashboard.Server)
			}
		})
	}
	tasks.Wait()
	if err := errors.Join(errs[:]...); err != nil || !wait.For(ctx, recordedWithin) {
		return cmp.Or(ctx.Err(), err)
	}

	var r report
	err = errors.Join(faults.report(&r), hosts.report(&r), usage.report(&r), reportTotals(ctx, &r, d, hosts.made, began))
	if err == nil && r.missed > 0 {
		return fmt.Errorf("goals missed: %d", r.missed)
	}
	return err
}

// view is a viewer who stays a few seconds.
func view(ctx context.Context, dashboard *launch.Server) {
	ctx, leave := context.WithTimeout(ctx, time.Second+rand.N(10*time.Second))
	defer leave()
	if socket, err := dialSocket(ctx, dashboard); err == nil {
		defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
		_ = get(ctx, plainClient, dashboard.URL()+"/api/v1/clusters/"+exactCluster+"/command?name=Get", discard)
		_ = discard(socket.NetConn())
	}
	<-ctx.Done()
}
