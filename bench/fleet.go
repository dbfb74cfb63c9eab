package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/fusebox/fusebox/internal/api"
	"github.com/fusebox/fusebox/internal/launch"
)

const (
	fleetRounds = 5
	warmUp      = 2 * time.Second
	fleetSlice  = 3 * time.Second
)

type fleet struct {
	instances, commands int
	// hasGoal marks the size that the goals are stated for.
	hasGoal bool
}

// cost is what a process spent on one slice.
type cost struct{ microsPerEvent, peakMB float64 }

func benchFleet(ctx context.Context, r *report) error {
	r.row("JAVA'S FORMAT", "READER", "CPU PER EVENT", "OF THE FLOOR", "PEAK MEMORY", "GOAL", "")
	for _, f := range []fleet{{500, 20, true}, {50, 20, false}, {10, 1000, false}} {
		if err := f.bench(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

func (f fleet) bench(ctx context.Context, r *report) error {
	emitter, err := start(ctx, "bench", "emit", strconv.Itoa(f.commands))
	if err != nil {
		return err
	}
	defer func() { _ = emitter.Stop() }()
	readers := []string{"floor", "turbine", "baseline"}
	micros, ratios, peaks := map[string][]float64{}, map[string][]float64{}, map[string]float64{}
	for round := range fleetRounds {
		for _, reader := range readers {
			if round > 0 && reader == "baseline" {
				continue // It is so far off that one round places it.
			}
			spent, err := f.measure(ctx, emitter, reader)
			if err != nil {
				return fmt.Errorf("%s: %w", reader, err)
			}
			micros[reader] = append(micros[reader], spent.microsPerEvent)
			ratios[reader] = append(ratios[reader], spent.microsPerEvent/micros["floor"][round])
			peaks[reader] = max(peaks[reader], spent.peakMB)
		}
	}
	for _, reader := range readers {
		goal, verdict := "", ""
		if reader == "turbine" && f.hasGoal {
			goal, verdict = "1.6x, 100 MB", r.verdict(median(ratios[reader]) <= 1.6 && peaks[reader] <= 100)
		}
		r.row(fmt.Sprintf("%d x %d", f.instances, f.commands), reader, fmt.Sprintf("%.2f us", median(micros[reader])),
			fmt.Sprintf("%.2fx", median(ratios[reader])), fmt.Sprintf("%.0f MB", peaks[reader]), goal, verdict)
	}
	return nil
}

func (f fleet) measure(ctx context.Context, emitter *launch.Server, reader string) (cost, error) {
	program, args := "bench", []string{reader}
	if reader == "turbine" {
		program, args = "turbine", nil
	}
	for i := range f.instances {
		args = append(args, fmt.Sprintf("%s/%d/hystrix.stream", emitter.URL(), i))
	}
	server, err := start(ctx, program, args...)
	if err != nil {
		return cost{}, err
	}
	defer func() { _ = server.Stop() }()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if reader == "turbine" {
		go func() { fail(get(ctx, http.DefaultClient, server.URL()+"/turbine.stream", discard)) }()
	}

	var events [2]int64
	var cpu [2]time.Duration
	for i, wait := range []time.Duration{warmUp, fleetSlice} {
		time.Sleep(wait)
		cpu[i], err = cpuTime(server.Process.Pid)
		if err := errors.Join(err, getJSON(ctx, emitter.URL()+"/sent", &events[i])); err != nil {
			return cost{}, err
		}
	}
	peak, err := peakMemory(server.Process.Pid)
	if err == nil && reader == "turbine" {
		err = f.checkRollup(ctx, server)
	}
	return cost{float64((cpu[1] - cpu[0]).Microseconds()) / float64(events[1]-events[0]), peak / 1e6}, err
}

// checkRollup makes sure that the turbine was not fast by leaving something out.
func (f fleet) checkRollup(ctx context.Context, turbine *launch.Server) error {
	var reply struct{ Commands []api.Command }
	if err := getJSON(ctx, turbine.URL()+"/api/v1/clusters/default/commands", &reply); err != nil {
		return err
	}
	for _, command := range reply.Commands {
		if command.Hosts != int64(f.instances) || command.Latency.P99Ms == nil {
			return fmt.Errorf("incomplete rollup: %+v", command)
		}
	}
	if len(reply.Commands) != f.commands {
		return fmt.Errorf("the rollup has %d of %d commands", len(reply.Commands), f.commands)
	}
	return nil
}

// start runs a program from the folder that this one is in.
func start(ctx context.Context, program string, args ...string) (*launch.Server, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return launch.Start(ctx, filepath.Join(filepath.Dir(self), program), launch.AnyPort, nil, args...)
}
