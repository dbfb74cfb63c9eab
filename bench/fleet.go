package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/fusebox/fusebox/internal/launch"
	"github.com/fusebox/fusebox/internal/wait"
	"github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

const (
	warmUp     = 1500 * time.Millisecond
	fleetSlice = 2 * time.Second
)

type fleet struct {
	instances, commands int
	format              string
}

func (f fleet) String() string { return fmt.Sprintf("%d x %d, %s", f.instances, f.commands, f.format) }

// cost is what a process spent on one slice.
type cost struct {
	microsPerEvent, bytesPerEvent, peakMB float64
	// wholeAfter is how long a turbine took to have the live figures of every instance, and caughtUpAfter
	// their last minute too.
	wholeAfter, caughtUpAfter time.Duration
}

// compared is medians over some rounds, but for the memory, which is the highest.
type compared struct {
	cost
	floor, ofFloor float64
}

func (c compared) cells(name string) []string {
	return []string{name, nanos(1000 * c.microsPerEvent), nanos(1000 * c.floor), times(c.ofFloor), fmt.Sprintf("%.0f MB", c.peakMB)}
}

var fleetHeadings = []string{"INSTANCES x COMMANDS", "CPU PER EVENT", "FLOOR", "OF THE FLOOR", "MEMORY", "GOAL", ""}

func benchFleet(ctx context.Context, r *report) error {
	r.row(fleetHeadings...)
	usual := fleet{500, 20, java}
	turbine, err := usual.compare(ctx, "turbine", 5)
	baseline, baselineErr := usual.compare(ctx, "baseline", 1)
	// Ten times the instances at 20 commands would need more than two cores just to be sent.
	small, smallErr := fleet{500, 4, java}.compare(ctx, "turbine", 1)
	large, largeErr := fleet{5000, 4, java}.compare(ctx, "turbine", 1)
	if err := cmp.Or(err, baselineErr, smallErr, largeErr); err != nil {
		return err
	}
	r.row(append(turbine.cells(usual.String()), "1.6x, 100 MB", r.verdict(turbine.ofFloor <= 1.6 && turbine.peakMB <= 100))...)
	r.row(append(baseline.cells("the same through encoding/json"), "", "")...)
	r.row(append(small.cells("500 x 4, java"), "", "")...)
	r.row(append(large.cells("5000 x 4, java"), "1.3x the CPU and 10x the memory of 500",
		r.verdict(large.microsPerEvent <= 1.3*small.microsPerEvent && large.peakMB <= 10*small.peakMB))...)
	return nil
}

func benchFormats(ctx context.Context, r *report) error {
	r.row(fleetHeadings[:5]...)
	for _, f := range []fleet{
		{50, 20, java}, {10, 1000, java}, {10, 1000, native}, {500, 20, shuffled}, {500, 20, wide}, {500, 20, churning},
		{500, 20, "hystrix-go"}, {500, 20, "opossum"}, {500, 20, "envoy"}, {500, 20, "turbine1"}, {500, 20, "turbine2"},
	} {
		c, err := f.compare(ctx, "turbine", 1)
		if err != nil {
			return err
		}
		r.row(c.cells(f.String())...)
	}
	return nil
}

// emit starts the fleet's emitter, and returns its targets.
func (f fleet) emit(ctx context.Context, g *launch.Group) (targets []string) {
	emitter := g.Start(ctx, "bench", "emit", strconv.Itoa(f.commands), f.format)
	for i := range f.instances {
		targets = append(targets, fmt.Sprintf("%s/%d", emitter.URL(), i))
	}
	return targets
}

func startDashboard(ctx context.Context, g *launch.Group, args ...string) *launch.Server {
	return g.Start(ctx, "dashboard", append(args, "--data", g.Folder())...)
}

func (f fleet) compare(ctx context.Context, reader string, rounds int) (c compared, err error) {
	var g launch.Group
	defer g.Stop()
	targets := f.emit(ctx, &g)
	if g.Err != nil {
		return c, g.Err
	}
	var own, floors, ratios []float64
	for range rounds {
		floor, floorErr := f.measure(ctx, targets, "floor")
		spent, err := f.measure(ctx, targets, reader)
		if err := cmp.Or(floorErr, err); err != nil {
			return c, fmt.Errorf("%s: %w", f, err)
		}
		own, floors = append(own, spent.microsPerEvent), append(floors, floor.microsPerEvent)
		ratios, c.peakMB = append(ratios, spent.microsPerEvent/floor.microsPerEvent), max(c.peakMB, spent.peakMB)
	}
	c.microsPerEvent, c.floor, c.ofFloor = median(own), median(floors), median(ratios)
	return c, nil
}

func (f fleet) measure(ctx context.Context, targets []string, reader string) (cost, error) {
	program, args := "bench", append([]string{reader}, targets...)
	if reader == "turbine" {
		program, args = "turbine", targets
	}
	var g launch.Group
	defer g.Stop()
	server := g.Start(ctx, program, args...)
	err := g.Err
	if err != nil {
		return cost{}, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if reader == "turbine" {
		go func() { fail(get(ctx, http.DefaultClient, server.URL()+"/turbine.stream", discard)) }()
	}

	began := time.Now()
	var wholeAfter, caughtUpAfter time.Duration
	if reader == "turbine" && f.format == native {
		err = awaitHosts(ctx, server, f.instances)
		wholeAfter = time.Since(began)
		if err := cmp.Or(err, awaitBacklogs(ctx, targets)); err != nil {
			return cost{}, err
		}
		caughtUpAfter = time.Since(began)
	}

	var sent [2]sentSoFar
	var cpu [2]time.Duration
	var at [2]time.Time
	for i, pause := range []time.Duration{warmUp + time.Duration(f.instances)*time.Millisecond/2, fleetSlice} {
		time.Sleep(pause)
		at[i] = time.Now()
		cpu[i], err = cpuTime(server.Process.Pid)
		if err := errors.Join(err, sent[i].read(ctx, targets)); err != nil {
			return cost{}, err
		}
	}
	peak, err := peakMemory(server.Process.Pid)
	if err == nil && reader == "turbine" {
		// The largest fleets take both cores, so that now and then some host's second comes late.
		for range 10 {
			err = f.checkRollup(ctx, server)
			if err == nil || !wait.For(ctx, time.Second) {
				break
			}
		}
	}
	events := float64(sent[1].Events - sent[0].Events)
	bytesPerEvent := float64(sent[1].Bytes-sent[0].Bytes) / events
	// A busy service sends half as many frames as Java does, so its CPU is given for each of Java's.
	if f.format == native {
		events = float64(f.instances*f.commands) * float64(at[1].Sub(at[0])) / float64(stream.DefaultInterval)
	}
	return cost{float64((cpu[1] - cpu[0]).Microseconds()) / events, bytesPerEvent, peak / 1e6, wholeAfter, caughtUpAfter}, err
}

// checkRollup makes sure that the turbine was not fast by leaving something out.
func (f fleet) checkRollup(ctx context.Context, turbine *launch.Server) error {
	var reply struct{ Commands []commandReply }
	if err := getJSON(ctx, turbine.URL()+"/api/v1/clusters/default/commands", &reply); err != nil {
		return err
	}
	for _, command := range reply.Commands {
		if (command.Hosts < int64(f.instances) && f.format != churning) || command.Latency.P99Ms == nil {
			return fmt.Errorf("incomplete rollup: %+v", command)
		}
		if made := int64(f.instances) * int64(metrics.DefaultWindow/busyCallEvery); f.format == native && command.Calls != made {
			return fmt.Errorf("the rollup has %d of %d calls", command.Calls, made)
		}
	}
	if len(reply.Commands) != f.commands {
		return fmt.Errorf("the rollup has %d of %d commands", len(reply.Commands), f.commands)
	}
	return nil
}
