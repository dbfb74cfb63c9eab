package breaker_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/fusebox/fusebox/breaker"
)

// readDone makes the function's context create its channel and timer, as real I/O does.
func readDone(ctx context.Context) (string, error) {
	ctx.Done()
	return "fresh", nil
}

type doBenchmark struct {
	name     string
	options  []breaker.Option
	fn       work
	fallback fallback
}

var doBenchmarks = []doBenchmark{
	{"inline without a timeout", with(breaker.Inline(), breaker.Timeout(0)), succeed, nil},
	{"inline", with(breaker.Inline()), succeed, nil},
	{"inline reading Done", with(breaker.Inline()), readDone, nil},
	{"inline failing", with(breaker.Inline(), breaker.ForceClosed(true)), fail, nil},
	{"isolated", nil, succeed, nil},
	{"isolated reading Done", nil, readDone, nil},
	{"open", with(breaker.SleepWindow(time.Hour)), fail, nil},
	{"open with a fallback", with(breaker.SleepWindow(time.Hour)), fail, useCopy},
}

// newCommand returns a command that has had enough calls to open its circuit or to take its fast
// path, so that even a short run measures the steady state.
func (c doBenchmark) newCommand() *breaker.Command {
	command := breaker.NewRegistry().Command("Get", c.options...)
	for range busy {
		_, _ = breaker.DoWithFallback(context.Background(), command, c.fn, c.fallback)
	}
	return command
}

func BenchmarkDo(b *testing.B) {
	for _, c := range doBenchmarks {
		b.Run(c.name, func(b *testing.B) {
			command := c.newCommand()
			b.ReportAllocs()
			for b.Loop() {
				_, _ = breaker.DoWithFallback(context.Background(), command, c.fn, c.fallback)
			}
		})
	}
}

func BenchmarkDoParallel(b *testing.B) {
	for _, c := range doBenchmarks {
		b.Run(c.name, func(b *testing.B) {
			command := c.newCommand()
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					_, _ = breaker.DoWithFallback(context.Background(), command, c.fn, c.fallback)
				}
			})
		})
	}
}

func BenchmarkRecord(b *testing.B) {
	command := breaker.NewRegistry().Command("Get")
	b.ReportAllocs()
	for b.Loop() {
		command.Record(20*ms, nil)
	}
}

func BenchmarkRegistryCommand(b *testing.B) {
	reg := breaker.NewRegistry()
	reg.Command("Get", breaker.Timeout(300*ms))
	b.ReportAllocs()
	for b.Loop() {
		reg.Command("Get", breaker.Timeout(300*ms))
	}
}

func BenchmarkRegistrySnapshot(b *testing.B) {
	for _, commands := range []int{10, 1000} {
		b.Run("commands="+strconv.Itoa(commands), func(b *testing.B) {
			// The window is long so that the calls stay in it however long the benchmark runs.
			reg := breaker.NewRegistry(breaker.Window(time.Hour))
			for i := range commands {
				command := reg.Command("Get" + strconv.Itoa(i))
				for latency := range 100 {
					command.Record(time.Duration(latency)*ms, nil)
				}
			}
			b.ReportAllocs()
			for b.Loop() {
				reg.Snapshot()
			}
		})
	}
}
