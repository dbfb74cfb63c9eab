package main

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	sliceLength = 40 * time.Millisecond
	sliceRounds = 21
)

// contender makes one call, and reports whether it ended as the case intends.
type contender func() bool

func benchCalls(ctx context.Context, r *report) error {
	r.row("ONE CALL", "GOROUTINES", "FUSEBOX", "ALLOCS", "PEER", "", "ALLOCS", "FASTER BY", "GOAL", "")
	for _, c := range callCases() {
		for i, goal := range c.goals {
			if err := ctx.Err(); err != nil {
				return err
			}
			goroutines := i + 1
			var ours, theirs, ratios []float64
			for range sliceRounds {
				a, okA := timeSlice(c.fusebox, goroutines)
				b, okB := timeSlice(c.peer, goroutines)
				if !okA || !okB {
					return fmt.Errorf("%s: a call ended the wrong way (Fusebox right: %t, %s right: %t)", c.name, okA, c.peerName, okB)
				}
				ours, theirs, ratios = append(ours, a), append(theirs, b), append(ratios, b/a)
			}
			r.row(c.name, strconv.Itoa(goroutines),
				fmt.Sprintf("%.0f ns", median(ours)), allocations(c.fusebox),
				c.peerName, fmt.Sprintf("%.0f ns", median(theirs)), allocations(c.peer),
				fmt.Sprintf("%.2fx", median(ratios)), fmt.Sprintf("%gx", goal), r.verdict(median(ratios) >= goal))
		}
	}
	return nil
}

// timeSlice returns the wall time per call, in nanoseconds, while some goroutines call at once.
func timeSlice(call contender, goroutines int) (perCall float64, allRight bool) {
	// Neither contender should pay for the other's garbage.
	runtime.GC()
	const batch = 200
	var calls, wrong atomic.Int64
	var group sync.WaitGroup
	start := time.Now()
	for range goroutines {
		group.Go(func() {
			made := int64(0)
			for ; time.Since(start) < sliceLength; made += batch {
				for range batch {
					if !call() {
						wrong.Add(1)
					}
				}
			}
			calls.Add(made)
		})
	}
	group.Wait()
	return float64(time.Since(start)) / float64(calls.Load()), wrong.Load() == 0
}

func allocations(call contender) string {
	return fmt.Sprintf("%.0f", testing.AllocsPerRun(1000, func() { call() }))
}
