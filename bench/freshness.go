package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"slices"
	"strconv"
	"time"

	"github.com/gorilla/websocket"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/internal/launch"
	"github.com/fusebox/fusebox/internal/wait"
	"github.com/fusebox/fusebox/stream"
)

const trips = 20

func benchFreshness(ctx context.Context, r *report) error {
	r.row("A TRIP REACHES THE DASHBOARD'S WEBSOCKET", "MEDIAN", "WORST", "GOAL", "", "CPU PER TURBINE", "OF ITS SHARE", "THE FLOOR'S", "MEMORY", "GOAL", "")
	var single perTurbine
	for _, c := range []struct {
		others   fleet
		turbines int // on NATS, unless 0
	}{{fleet{500, 20, java}, 0}, {fleet{5000, 4, java}, 1}, {fleet{5000, 4, java}, 2}, {fleet{5000, 4, java}, 4}} {
		delays, spent, err := runTrips(ctx, c.others, c.turbines)
		if err != nil {
			return err
		}
		name, share, floorShare, goal, verdict := c.others.String()+", one turbine", "", "", "", ""
		if c.turbines > 0 {
			name = fmt.Sprintf("%s, %d on NATS", c.others, c.turbines)
		}
		if c.turbines == 1 {
			single = spent
		} else if c.turbines > 1 {
			ratio := spent.cores * float64(c.turbines) / single.cores
			floorShare = times(spent.floorCores * float64(c.turbines) / single.floorCores)
			share, goal, verdict = times(ratio), "1.25x", r.verdict(ratio <= 1.25)
		}
		r.row(name, nanos(median(delays)), nanos(slices.Max(delays)), "200 ms", r.verdict(slices.Max(delays) <= 200e6),
			fmt.Sprintf("%.3f cores", spent.cores), share, floorShare, fmt.Sprintf("%.0f MB", spent.peakMB), goal, verdict)
	}
	return nil
}

// perTurbine is the mean over the turbines.
type perTurbine struct{ cores, floorCores, peakMB float64 }

// floorCores divides the targets between processes that only read them, and returns the mean of their CPU.
func floorCores(ctx context.Context, targets []string, processes int) (mean float64, err error) {
	var g launch.Group
	defer g.Stop()
	var readers []*launch.Server
	for share := range slices.Chunk(targets, len(targets)/processes) {
		readers = append(readers, g.Start(ctx, "bench", append([]string{"floor"}, share...)...))
	}
	if g.Err != nil {
		return 0, g.Err
	}
	time.Sleep(2 * warmUp)
	shares, err := cpuShares(fleetSlice, readers...)
	for _, share := range shares {
		mean += share / float64(processes)
	}
	return mean, err
}

func runTrips(ctx context.Context, others fleet, sharingTurbines int) (delays []float64, spent perTurbine, err error) {
	reg := breaker.NewRegistry(breaker.VolumeThreshold(1))
	service := httptest.NewServer(stream.Handler(reg))
	defer service.Close()
	var c launch.Group
	defer c.Stop()
	args := others.emit(ctx, &c)
	if sharingTurbines > 0 {
		spent.floorCores, err = floorCores(ctx, args, sharingTurbines)
		if err != nil {
			return nil, spent, err
		}
		args = append(args, "--nats", "nats://"+c.Start(ctx, "natsd").Address)
	}
	var turbines []*launch.Server
	for range max(1, sharingTurbines) {
		turbines = append(turbines, c.Start(ctx, "turbine", append([]string{service.URL}, args...)...))
	}
	dashboard := startDashboard(ctx, &c, "--turbine", turbines[0].URL())
	if err := cmp.Or(c.Err, awaitHosts(ctx, dashboard, others.instances+1)); err != nil {
		return nil, spent, err
	}
	time.Sleep(2 * warmUp)
	shares, err := cpuShares(3*fleetSlice, turbines...)
	for i, turbine := range turbines {
		peak, peakErr := peakMemory(turbine.Process.Pid)
		spent.cores, spent.peakMB, err = spent.cores+shares[i]/float64(len(turbines)), spent.peakMB+peak/1e6/float64(len(turbines)), cmp.Or(err, peakErr)
	}
	if err == nil {
		delays, err = timeTrips(ctx, reg, dashboard)
	}
	return delays, spent, err
}

func awaitHosts(ctx context.Context, server *launch.Server, hosts int) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for wait.For(ctx, 100*time.Millisecond) {
		var fleet clustersReply
		if err := getJSON(ctx, server.URL()+"/api/v1/clusters", &fleet); err != nil {
			return err
		}
		if len(fleet.Clusters) > 0 && fleet.Clusters[0].Hosts == int64(hosts) && fleet.Clusters[0].Commands > 0 && !fleet.Clusters[0].Partial {
			return nil
		}
	}
	return fmt.Errorf("waiting for %d hosts: %w", hosts, ctx.Err())
}

func dialSocket(ctx context.Context, dashboard *launch.Server) (*websocket.Conn, error) {
	// Browsers ask for compression too.
	socket, _, err := (&websocket.Dialer{EnableCompression: true}).DialContext(ctx, "ws://"+dashboard.Address+"/ws", nil) //nolint:bodyclose // The library closes it.
	return socket, err
}

// timeTrips returns how many nanoseconds each trip took to arrive.
func timeTrips(ctx context.Context, reg *breaker.Registry, dashboard *launch.Server) (delays []float64, err error) {
	socket, err := dialSocket(ctx, dashboard)
	if err != nil {
		return nil, err
	}
	defer func() { _ = socket.Close() }()
	for i := 0; i < trips && ctx.Err() == nil; i++ {
		command := reg.Command("Trip" + strconv.Itoa(i))
		// Some trips follow the last one at once, and meet the bound on pushes at every hop.
		time.Sleep(rand.N(stream.DefaultInterval) * time.Duration(min(1, i%5)))
		began := time.Now()
		_, _ = breaker.Do(ctx, command, fail)
		if err := awaitOpen(socket, command.Name()); err != nil {
			return nil, err
		}
		delays = append(delays, float64(time.Since(began)))
	}
	return delays, ctx.Err()
}

func awaitOpen(socket *websocket.Conn, name string) error {
	if err := socket.SetReadDeadline(time.Now().Add(5 * time.Second)); err != nil {
		return err
	}
	for {
		var state struct{ Commands []commandReply }
		if err := socket.ReadJSON(&state); err != nil {
			return err
		}
		if slices.ContainsFunc(state.Commands, func(c commandReply) bool { return c.Name == name && c.OpenHosts == 1 }) {
			return nil
		}
	}
}
