package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/config"
	"github.com/fusebox/fusebox/internal/launch"
	"github.com/fusebox/fusebox/stream"
)

// sink is a client that takes frames at no cost, so that what is timed is the service's own work.
type sink struct{ statusOnly }

func (*sink) Flush() {}

func benchStream(ctx context.Context, r *report) error {
	r.row("A SERVICE'S STREAM", "ONE FRAME", "SNAPSHOT ALONE", "SIZE", "CORES, 1 CLIENT", "100 CLIENTS", "A CALL MEANWHILE")
	for _, commands := range []int{10, 500, 5000} {
		reg := breaker.NewRegistry(breaker.Window(time.Hour))
		for i := range 50 * commands {
			_, _ = breaker.Do(ctx, reg.Command(strconv.Itoa(i%commands)), doNothing)
		}
		command := reg.Command("0")
		call := func() bool { return answered(breaker.Do(ctx, command, doNothing)) }
		for _, encoding := range []string{java, native} {
			handler, size := stream.Handler(reg), 0
			frame, err := compare(ctx, func() bool {
				size = len(oneFrame(ctx, handler, encoding == native))
				return size > 0
			}, func() bool { return reg.Snapshot() != nil }, 1, 3)
			if err != nil {
				return err
			}
			listening := func(clients int, measure func() float64) float64 {
				ctx, cancel := context.WithCancel(ctx)
				var running sync.WaitGroup
				defer running.Wait()
				defer cancel()
				for range clients {
					running.Go(func() {
						handler.ServeHTTP(&sink{statusOnly{header: http.Header{}}}, streamRequest(ctx, encoding == native))
					})
				}
				return measure()
			}
			perCall := func() (sum float64) {
				for range time.Second / sliceLength {
					took, _ := timeSlice(call, 1)
					sum += took
				}
				return sum
			}
			r.row(fmt.Sprintf("%d commands, %s", commands, encoding), nanos(frame.ours), nanos(frame.theirs), fmt.Sprintf("%.0f KB", float64(size)/1e3),
				fmt.Sprintf("%.4f", listening(1, ownCores)), fmt.Sprintf("%.4f", listening(100, ownCores)), times(listening(100, perCall)/perCall()))
		}
	}
	return benchSettings(ctx, r)
}

// ownCores returns the share of a core that this process uses over two frames.
func ownCores() float64 {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on a bad argument.
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	time.Sleep(stream.DefaultInterval / 2)
	before := used()
	time.Sleep(time.Second)
	return (used() - before).Seconds()
}

func benchSettings(ctx context.Context, r *report) error {
	var c launch.Group
	defer c.Stop()
	path := filepath.Join(c.Folder(), "application.yml")
	if err := r.print(); err != nil {
		return err
	}
	r.row("RELOADING A SETTINGS FILE", "TIME", "READING IT")
	for _, commands := range []int{100, 1000, 10_000} {
		var text strings.Builder
		for i := range commands {
			fmt.Fprintf(&text, "hystrix.command.Service#method%d():\n  execution.isolation.thread.timeoutInMilliseconds: 250\n  circuitBreaker.requestVolumeThreshold: 9\n", i)
		}
		if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
			return err
		}
		reg := breaker.NewRegistry()
		comparison, err := compare(ctx, func() bool {
			_, err := config.Load(reg, path)
			return err == nil
		}, func() bool {
			_, err := os.ReadFile(path)
			return err == nil
		}, 1, 3)
		if err != nil {
			return err
		}
		r.row(fmt.Sprint(commands, " commands"), nanos(comparison.ours), nanos(comparison.theirs))
	}
	return nil
}
