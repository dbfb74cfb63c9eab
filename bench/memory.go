package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/afex/hystrix-go/hystrix"

	"github.com/fusebox/fusebox/breaker"
)

func benchMemory(ctx context.Context, r *report) error {
	r.row("ONE COMMAND", "MEMORY", "GOROUTINES", "GOAL", "")
	measure := func(name string, commands int, goal float64, use func(name string)) {
		bytes, goroutines := footprint(commands, use)
		cells := []string{name, fmt.Sprintf("%.2f KB", bytes/1000), fmt.Sprintf("%.2f", goroutines), "", ""}
		if goal > 0 {
			cells[3], cells[4] = fmt.Sprintf("%g KB, 0", goal/1000), r.verdict(bytes <= goal && goroutines <= 0)
		}
		r.row(cells...)
	}
	// What the runtime keeps of the measuring goroutines varies, and must be small beside the commands.
	const many = 20_000
	reg := breaker.NewRegistry(breaker.MaxCommands(10 * many))
	measure("never called", many, 2000, func(name string) { reg.Command("new" + name) })
	measure("idle after one call", many, 2000, func(name string) {
		_, _ = breaker.Do(ctx, reg.Command("idle"+name), doNothing)
	})
	measure("100 calls/s, 10% fall back", 100, 40000, func(name string) { keepBusy(ctx, reg.Command("busy"+name)) })
	measure("hystrix-go, idle after one call", 2000, 0, func(name string) {
		_ = hystrix.Do("idle"+name, func() error { return nil }, nil)
	})
	runtime.KeepAlive(reg)
	return nil
}

// keepBusy fills a whole backlog with calls whose times spread over two decades.
func keepBusy(ctx context.Context, command *breaker.Command) {
	var calls sync.WaitGroup
	defer calls.Wait()
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for i := 0; i < 7000 && ctx.Err() == nil; i++ {
		<-tick.C
		calls.Go(func() {
			_, _ = breaker.DoWithFallback(ctx, command, func(ctx context.Context) (int, error) {
				time.Sleep(time.Duration(float64(time.Millisecond) * math.Pow(100, rand.Float64())))
				if i%10 == 0 {
					return fail(ctx)
				}
				return doNothing(ctx)
			}, fallback)
		})
	}
}

// footprint returns the memory and goroutines that each of some commands keeps.
func footprint(commands int, use func(name string)) (bytes, goroutines float64) {
	useAll := func(prefix string) {
		var group sync.WaitGroup
		for i := range commands {
			group.Go(func() { use(prefix + strconv.Itoa(i)) })
			if i%100 == 99 {
				group.Wait()
			}
		}
		group.Wait()
	}
	// The runtime keeps what it needed for the measuring goroutines, so that is grown first.
	useAll("warm-up")
	before, goroutinesBefore := settledMemory()
	useAll("measured")
	after, goroutinesAfter := settledMemory()
	return (after - before) / float64(commands), float64(goroutinesAfter-goroutinesBefore) / float64(commands)
}

func settledMemory() (bytes float64, goroutines int) {
	time.Sleep(300 * time.Millisecond)
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse), runtime.NumGoroutine()
}
