package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"slices"
	"strconv"
	"time"

	"github.com/gorilla/websocket"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/internal/api"
	"github.com/fusebox/fusebox/stream"
)

const trips = 30

func benchFreshness(ctx context.Context, r *report) error {
	r.row("FROM A TRIP TO THE DASHBOARD'S WEBSOCKET", "MEDIAN", "WORST", "GOAL", "")
	for _, others := range []int{0, 500} {
		delays, err := timeTrips(ctx, others)
		if err != nil {
			return err
		}
		r.row(fmt.Sprintf("through a turbine with %d other instances", others), fmt.Sprintf("%.1f ms", median(delays)),
			fmt.Sprintf("%.1f ms", slices.Max(delays)), "200 ms", r.verdict(slices.Max(delays) <= 200))
	}
	return nil
}

// timeTrips returns how many milliseconds each trip took to arrive.
func timeTrips(ctx context.Context, others int) (delays []float64, err error) {
	reg := breaker.NewRegistry(breaker.VolumeThreshold(1))
	service := httptest.NewServer(stream.Handler(reg))
	defer service.Close()
	emitter, err := start(ctx, "bench", "emit", "20")
	if err != nil {
		return nil, err
	}
	defer func() { _ = emitter.Stop() }()
	targets := []string{service.URL}
	for i := range others {
		targets = append(targets, fmt.Sprintf("%s/%d", emitter.URL(), i))
	}
	turbine, err := start(ctx, "turbine", targets...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = turbine.Stop() }()
	dashboard, err := start(ctx, "dashboard", "--turbine", turbine.URL())
	if err != nil {
		return nil, err
	}
	defer func() { _ = dashboard.Stop() }()
	socket, _, err := websocket.DefaultDialer.DialContext(ctx, "ws://"+dashboard.Address+"/ws", nil) //nolint:bodyclose // The library closes it.
	if err != nil {
		return nil, err
	}
	defer func() { _ = socket.Close() }()

	time.Sleep(warmUp)
	for i := 0; i < trips && ctx.Err() == nil; i++ {
		command := reg.Command("Trip" + strconv.Itoa(i))
		// Some trips follow the last one at once, and meet the bound on pushes at every hop.
		time.Sleep(rand.N(stream.DefaultInterval) * time.Duration(min(1, i%5)))
		began := time.Now()
		_, _ = breaker.Do(ctx, command, fail)
		if err := awaitOpen(socket, command.Name()); err != nil {
			return nil, err
		}
		delays = append(delays, float64(time.Since(began))/float64(time.Millisecond))
	}
	return delays, ctx.Err()
}

func awaitOpen(socket *websocket.Conn, name string) error {
	if err := socket.SetReadDeadline(time.Now().Add(5 * time.Second)); err != nil {
		return err
	}
	for {
		var state struct{ Commands []api.Command }
		if err := socket.ReadJSON(&state); err != nil {
			return err
		}
		if slices.ContainsFunc(state.Commands, func(c api.Command) bool { return c.Name == name && c.OpenHosts == 1 }) {
			return nil
		}
	}
}
