package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/fusebox/fusebox/breaker"
	nativewire "github.com/fusebox/fusebox/internal/wire/native"
	"github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

const (
	streamCallEvery = 100 * time.Millisecond
	// streamWarmUp leaves out what a new client is sent first. It ends between two frames.
	streamWarmUp = 5 * stream.DefaultInterval / 2
	// streamSlice is whole seconds, since a busy service sends a native frame once a second.
	streamSlice = 2 * time.Second
)

// sink is a client that takes frames at no cost, so that what is timed is the service's own work.
type sink struct {
	statusOnly
	bytes    atomic.Int64
	isNative atomic.Bool
}

func (s *sink) Write(p []byte) (int, error) {
	if s.bytes.Add(int64(len(p))) == int64(len(p)) {
		s.isNative.Store(bytes.HasPrefix(p, []byte("event: "+nativewire.EventName)))
	}
	return len(p), nil
}

func (*sink) Flush() {}

// streamCost is what a service spends while it has some clients.
type streamCost struct {
	cores, bytesPerSecond float64
	// nanosPerCall is that of a caller who does nothing else.
	nanosPerCall float64
}

// benchStream keeps its commands busy, since a native frame has only what has happened since the last.
func benchStream(ctx context.Context, r *report) error {
	r.row("A SERVICE'S STREAM, 10 CALLS/S A COMMAND", "CORES, NO CLIENT", "1 CLIENT", "100 CLIENTS", "A CALL MEANWHILE", "BYTES A SECOND", "WITH NO CALLS")
	for _, commands := range []int{10, 500, 5000} {
		idle, busy := newStreamedService(commands), newStreamedService(commands)
		if err := compareEncodings(ctx, r, idle, busy); err != nil {
			return err
		}
	}
	return cmp.Or(r.print(), benchSettings(ctx, r))
}

func compareEncodings(ctx context.Context, r *report, idle, busy *streamedService) error {
	ctx, cancel := context.WithCancel(ctx)
	var calling sync.WaitGroup
	defer calling.Wait()
	defer cancel()
	calling.Go(func() { busy.keepCalling(ctx) })
	alone, err := busy.measure(ctx, "", 0)
	if err != nil {
		return err
	}
	for _, encoding := range []string{java, native} {
		quiet, quietErr := idle.measure(ctx, encoding, 1)
		one, oneErr := busy.measure(ctx, encoding, 1)
		many, manyErr := busy.measure(ctx, encoding, 100)
		if err := cmp.Or(quietErr, oneErr, manyErr); err != nil {
			return err
		}
		r.row(fmt.Sprintf("%d commands, %s", len(busy.commands), encoding),
			fmt.Sprintf("%.4f", alone.cores), fmt.Sprintf("%.4f", one.cores), fmt.Sprintf("%.4f", many.cores),
			times(many.nanosPerCall/alone.nanosPerCall), fmt.Sprintf("%.0f", one.bytesPerSecond), fmt.Sprintf("%.0f", quiet.bytesPerSecond))
	}
	return nil
}

type streamedService struct {
	reg      *breaker.Registry
	handler  http.Handler
	commands []*breaker.Command
}

func newStreamedService(commands int) *streamedService {
	reg := breaker.NewRegistry()
	s := &streamedService{reg: reg, handler: stream.Handler(reg)}
	for i := range commands {
		// Inline calls are the cheapest, and so hide least of the stream's cost.
		s.commands = append(s.commands, reg.Command(strconv.Itoa(i), breaker.Inline()))
	}
	return s
}

func (s *streamedService) keepCalling(ctx context.Context) {
	tick := time.NewTicker(streamCallEvery)
	defer tick.Stop()
	for ; ctx.Err() == nil; <-tick.C {
		for _, command := range s.commands {
			_, _ = breaker.Do(ctx, command, doNothing)
		}
	}
}

func (s *streamedService) measure(ctx context.Context, encoding string, clients int) (c streamCost, err error) {
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	defer serving.Wait()
	defer cancel()
	// The clients ask for no backlog, or 100 of them would still be catching up while they are measured.
	since := nativewire.FormatPosition(s.reg.Report(metrics.Position{}, metrics.WholeSeconds).Position)
	client := new(sink)
	for range clients {
		request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
		if encoding == native {
			request.Header.Set(nativewire.RequestHeader, nativewire.Encoding)
			request.Header.Set(nativewire.SinceHeader, since)
		}
		w := &sink{header: http.Header{}}
		serving.Go(func() { s.handler.ServeHTTP(w, request) })
		client = w
	}
	for clients > 0 && client.bytes.Load() == 0 && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	time.Sleep(streamWarmUp)
	cpuBefore, bytesBefore := ownCPU(), client.bytes.Load()
	time.Sleep(streamSlice)
	c.cores = float64(ownCPU()-cpuBefore) / float64(streamSlice)
	c.bytesPerSecond = float64(client.bytes.Load()-bytesBefore) / streamSlice.Seconds()
	if clients > 0 && (c.bytesPerSecond == 0 || client.isNative.Load() != (encoding == native)) {
		return c, fmt.Errorf("a client was sent no frames in the encoding %q", encoding)
	}
	if clients != 1 {
		c.nanosPerCall = s.timeCalls(ctx)
	}
	return c, ctx.Err()
}

// timeCalls returns the mean over a second, so that it includes the time in which frames are made.
func (s *streamedService) timeCalls(ctx context.Context) (mean float64) {
	const slices = time.Second / sliceLength
	for range slices {
		took, _ := timeSlice(func() bool { return answered(breaker.Do(ctx, s.commands[0], doNothing)) }, 1)
		mean += took / float64(slices)
	}
	return mean
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
