package aggregate

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fusebox/fusebox/discovery"
	"github.com/fusebox/fusebox/stream"
)

// Check connects to a target once, and returns how many series it has or why it cannot be read.
// note is for a target that works, but has nothing to show yet.
func (a *Aggregator) Check(ctx context.Context, target discovery.Target) (series int, note string, ok bool) {
	ctx, hangUp := context.WithTimeoutCause(ctx, firstWordLimit, errNeverSpoke)
	feed := stream.NewFeed(target.ID(), nil, a.options.Limits)
	defer feed.Release()
	ended := make(chan error, 1)
	var following sync.WaitGroup
	defer following.Wait()
	defer hangUp()
	following.Go(func() { ended <- feed.Follow(ctx, cmp.Or(target.Client, a.options.Client), target.URL.String()) })

	// An emitter sends all its series in one go, so they are complete once they stop growing.
	const glance, patience = 100 * time.Millisecond, 1200 * time.Millisecond
	for start := time.Now(); ; {
		select {
		case err := <-ended:
			return 0, target.Redact(Explain(whyEnded(ctx, err, feed.Status()))), false
		case <-time.After(glance):
		}
		read := feed.Status()
		if (read.Series == 0 && (read.LastHeard.IsZero() || time.Since(start) < patience)) || read.Series != series {
			series = read.Series
			continue
		}
		switch {
		case series == 0 && read.Broken > 0:
			return 0, Explain(errors.Join(errOnlyBroken, read.LastBroken)), false
		case series == 0:
			return 0, Explain(errNoCommands), true
		}
		return series, "", true
	}
}
