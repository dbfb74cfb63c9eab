package source

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/cmd/internal/discovery"
	"github.com/fusebox/fusebox/metrics"
)

const (
	checkEvery = 100 * time.Millisecond
	// checkEmptyFor is how long an instance that is up gets to report its first series.
	checkEmptyFor = 1200 * time.Millisecond
)

// CheckResult is what came of trying a target.
type CheckResult struct {
	OK bool
	// Series is how many commands, pools and collapsers the target has.
	Series int
	// Problem is why it cannot be read, or has nothing to show yet.
	Problem error
}

// Check runs a target's source as a [Manager] would, until it is plain how the target fares.
func Check(ctx context.Context, target discovery.Target, options Options) CheckResult {
	source := newStreamSource(target.ID(), target, options.withDefaults(), func() {})
	source.once = true
	return check(ctx, source)
}

func check(ctx context.Context, source Source) CheckResult {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan struct{})
	running.Go(func() {
		defer close(ended)
		source.Run(ctx)
	})

	start, lastSeries := time.Now(), 0
	for {
		select {
		case <-ended:
			return CheckResult{Problem: source.Status().Problem}
		case <-time.After(checkEvery):
		}
		status := source.Status()
		if status.State != aggregate.Up {
			continue
		}
		// An emitter sends all its series in one go, so they are complete once they stop growing.
		series, waited := countSeries(status.Figures), time.Since(start)
		complete := series == lastSeries && (series > 0 || waited >= checkEmptyFor)
		if complete || waited >= firstEventTimeout {
			return CheckResult{OK: !errors.Is(status.Problem, errOnlyBroken), Series: series, Problem: status.Problem}
		}
		lastSeries = series
	}
}

func countSeries(figures aggregate.Figures) int {
	var merger metrics.Merger
	figures.AddTo(&merger)
	return len(merger.Take().Series)
}
