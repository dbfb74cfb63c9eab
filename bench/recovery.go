package main

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/fusebox/fusebox/internal/launch"
	"github.com/fusebox/fusebox/internal/wait"
)

// benchRecovery times how long a shared fleet takes to be whole again.
func benchRecovery(ctx context.Context, r *report) error {
	var g launch.Group
	defer g.Stop()
	f := fleet{300, 4, java}
	args := append(f.emit(ctx, &g), "--nats", "nats://"+g.Start(ctx, "natsd").Address)
	watched := g.Start(ctx, "turbine", args...)
	g.Start(ctx, "turbine", args...)
	r.row("ONE OF THREE TURBINES", "WHOLE AGAIN AFTER", "GOAL", "")
	for _, c := range []struct {
		name   string
		signal syscall.Signal
		goal   time.Duration
	}{{"stops cleanly", syscall.SIGTERM, 2 * time.Second}, {"is killed", syscall.SIGKILL, 15 * time.Second}, {"wakes from a minute's pause", syscall.SIGCONT, 10 * time.Second}} {
		third := g.Start(ctx, "turbine", args...)
		if g.Err != nil {
			return g.Err
		}
		time.Sleep(4 * time.Second)
		if c.signal == syscall.SIGCONT {
			g.Err, watched = third.Process.Signal(syscall.SIGSTOP), third
			wait.For(ctx, time.Minute)
		}
		if err := cmp.Or(g.Err, third.Process.Signal(c.signal)); err != nil {
			return err
		}
		took, err := timeUntilWhole(ctx, watched, f.instances, c.goal+time.Second)
		if err != nil {
			return err
		}
		r.row(c.name, nanos(float64(took)), c.goal.String(), r.verdict(took <= c.goal))
	}
	return nil
}

// timeUntilWhole watches for a while, and returns when the view was last incomplete.
func timeUntilWhole(ctx context.Context, turbine *launch.Server, hosts int, watchFor time.Duration) (last time.Duration, err error) {
	began := time.Now()
	for time.Since(began) < watchFor && wait.For(ctx, 20*time.Millisecond) {
		var fleet clustersReply
		if err := getJSON(ctx, turbine.URL()+"/api/v1/clusters", &fleet); err != nil {
			return 0, err
		}
		if cluster := fleet.Clusters[0]; cluster.Hosts > int64(hosts) {
			return 0, errors.New("an instance was counted twice")
		} else if cluster.Hosts < int64(hosts) || cluster.Partial {
			last = time.Since(began)
		}
	}
	return last, ctx.Err()
}
