package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/fusebox/fusebox/internal/wait"
)

const (
	betweenFaults = 8 * time.Second
	// downFor is less than a turbine's lease, so one that is killed is back before its share is taken over.
	downFor = 3 * time.Second
	// forwardedWithin is how long a turbine may be the only one to have the last calls of a host that has left.
	forwardedWithin = time.Second
	// wholeFor is how long the fleet must be whole to count as that, since a turbine that joins takes its share later.
	wholeFor = 3 * time.Second
	// missedFor tells a share that is missing until its lease ends from one that is only late.
	missedFor = time.Second
	// wholeWithin is less than the minute that services keep, past which calls would be lost by design.
	wholeWithin = 45 * time.Second
)

type fault struct {
	name  string
	cause func(context.Context) error
	times int
}

type faults []*fault

func newFaults(d *deployment) faults {
	second, third := d.turbines[1], d.turbines[2]
	restarting := func(end func(*program) error, programs ...*program) func(context.Context) error {
		return func(ctx context.Context) error { return restart(ctx, end, programs) }
	}
	return faults{
		{name: "a turbine is stopped, and restarts", cause: d.asOutage(restarting(stopCleanly, second))},
		{name: "the dashboard is killed, and restarts", cause: restarting(kill, d.dashboard)},
		{name: "a turbine is killed, and its share is taken over", cause: d.asOutage(func(ctx context.Context) error { return d.killUntilTakeover(ctx, third) })},
		{name: "the dashboard is stopped, and restarts", cause: restarting(stopCleanly, d.dashboard)},
		{name: "both of the dashboard's turbines are killed, and restart", cause: d.asOutage(restarting(kill, second, third))},
		{name: "a turbine is paused, and its share is taken over", cause: d.asOutage(func(ctx context.Context) error { return d.pauseUntilTakeover(ctx, second) })},
		{name: "NATS is stopped, and restarts", cause: d.asOutage(restarting(stopCleanly, d.nats))},
	}
}

// run causes the faults in turn until the end, and finishes the one that it has begun.
func (all faults) run(ctx context.Context, end <-chan struct{}) error {
	for i := 0; ; i++ {
		select {
		case <-end:
			return nil
		case <-time.After(betweenFaults):
		}
		f, began := all[i%len(all)], time.Now()
		if err := f.cause(ctx); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		f.times++
		fmt.Printf("%s to %s  %s\n", clockTime(began), clockTime(time.Now()), f.name)
	}
}

func clockTime(t time.Time) string { return t.Format(time.TimeOnly) }

func (all faults) report(r *report) error {
	r.row("\nFAULT", "TIMES", "GOAL", "")
	for _, f := range all {
		r.row(f.name, fmt.Sprint(f.times), "1 or more", r.verdict(f.times > 0))
	}
	return r.print()
}

func restart(ctx context.Context, end func(*program) error, programs []*program) error {
	for _, p := range programs {
		if err := end(p); err != nil {
			return err
		}
	}
	wait.For(ctx, downFor)
	for _, p := range programs {
		if err := p.startAgain(ctx); err != nil {
			return err
		}
	}
	return nil
}

func stopCleanly(p *program) error { return p.Stop() }

func kill(p *program) error {
	err := p.Process.Kill()
	_ = p.Stop() // This only waits for it, and says that it was killed.
	return err
}

func (d *deployment) killUntilTakeover(ctx context.Context, turbine *program) error {
	if err := kill(turbine); err != nil {
		return err
	}
	if err := d.awaitTakeover(ctx); err != nil {
		return err
	}
	return turbine.startAgain(ctx)
}

func (d *deployment) pauseUntilTakeover(ctx context.Context, turbine *program) error {
	if err := turbine.Process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return errors.Join(d.awaitTakeover(ctx), turbine.Process.Signal(syscall.SIGCONT))
}

// asOutage makes a fault last until the fleet is whole again.
func (d *deployment) asOutage(cause func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		d.outage.Lock()
		defer d.outage.Unlock()
		wait.For(ctx, forwardedWithin)
		if err := cause(ctx); err != nil {
			return err
		}
		return awaitFleet(ctx, "whole", clusterReply.isWhole, wholeFor, d.turbines...)
	}
}

// awaitTakeover returns once the steady turbine has missed a share, and has it again.
func (d *deployment) awaitTakeover(ctx context.Context) error {
	if err := awaitFleet(ctx, "partial", func(c clusterReply) bool { return c.Partial }, missedFor, d.turbines[0]); err != nil {
		return err
	}
	// Hosts that push to the failed turbine over HTTP stay missing until it is back.
	return awaitFleet(ctx, "taken over", func(c clusterReply) bool { return !c.Partial }, 0, d.turbines[0])
}

// awaitFleet returns once some turbines have all found exactCluster in some state for a while.
func awaitFleet(ctx context.Context, state string, isInState func(clusterReply) bool, lasting time.Duration, turbines ...*program) error {
	ctx, cancel := context.WithTimeout(ctx, wholeWithin)
	defer cancel()
	for since := time.Now(); wait.For(ctx, 100*time.Millisecond); {
		matching := 0
		for _, turbine := range turbines {
			var reply clustersReply
			if err := getJSON(ctx, turbine.URL()+"/api/v1/clusters", &reply); err != nil {
				return err
			}
			if slices.ContainsFunc(reply.Clusters, func(c clusterReply) bool { return c.Name == exactCluster && isInState(c) }) {
				matching++
			}
		}
		if matching < len(turbines) {
			since = time.Now()
		} else if time.Since(since) >= lasting {
			return nil
		}
	}
	return fmt.Errorf("waiting for the fleet to be %s: %w", state, ctx.Err())
}
