package main

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	sliceLength = 40 * time.Millisecond
	// A row with a goal gets more rounds than one that only shows where things stand.
	goalRounds, surveyRounds = 21, 5
)

// contender makes one call, and reports whether it ended as the case intends.
type contender func() bool

// comparison is medians over the rounds. Times are nanoseconds of wall time per call.
type comparison struct{ ours, theirs, fasterBy, added float64 }

// compare alternates short slices of two contenders, so that both meet the same machine.
func compare(ctx context.Context, ours, theirs contender, goroutines, rounds int) (comparison, error) {
	var a, b, ratios, differences []float64
	for range rounds {
		timeA, okA := timeSlice(ours, goroutines)
		timeB, okB := timeSlice(theirs, goroutines)
		if !okA || !okB {
			return comparison{}, fmt.Errorf("a call ended the wrong way (Fusebox right: %t, the other right: %t)", okA, okB)
		}
		a, b, ratios, differences = append(a, timeA), append(b, timeB), append(ratios, timeB/timeA), append(differences, timeA-timeB)
	}
	return comparison{median(a), median(b), median(ratios), median(differences)}, ctx.Err()
}

func timeSlice(call contender, goroutines int) (perCall float64, allRight bool) {
	// Neither contender should pay for the other's garbage.
	runtime.GC()
	var calls, wrong atomic.Int64
	var group sync.WaitGroup
	start := time.Now()
	for range goroutines {
		group.Go(func() {
			made := 0
			// Batches keep the clock out of fast calls, and start small for slow ones.
			for batch := 1; made == 0 || time.Since(start) < sliceLength; batch = min(batch+1+batch/4, 200) {
				for range batch {
					if !call() {
						wrong.Add(1)
					}
				}
				made += batch
			}
			calls.Add(int64(made))
		})
	}
	group.Wait()
	return float64(time.Since(start)) / float64(calls.Load()), wrong.Load() == 0
}

func allocations(call contender) string {
	return fmt.Sprintf("%.0f", testing.AllocsPerRun(1000, func() { call() }))
}
