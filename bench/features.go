package main

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/breaker"
)

// benchFeatures times what no peer has in the same form, beside a plain call.
func benchFeatures(ctx context.Context, r *report) error {
	r.row("FEATURE", "GOROUTINES", "TIME", "A PLAIN CALL", "OF THAT")
	reg := breaker.NewRegistry()
	do := func(name string, options ...breaker.Option) func(context.Context) bool {
		command := reg.Command(name, options...)
		return func(ctx context.Context) bool { return answered(breaker.Do(ctx, command, doNothing)) }
	}
	plain, queued := do("plain"), do("queued", breaker.CoreSize(1), breaker.QueueSize(1000), breaker.QueueThreshold(1000))
	limited, cached, scope := do("limited", breaker.RateLimit(1e9)), reg.Command("cached"), breaker.WithScope(ctx)
	client := breaker.NewClient(reg, "Client", doNothing, nil)
	var nextKey atomic.Int64
	collapser := breaker.NewCollapser(reg, "collapser", breaker.Batch[int64, int]{Command: reg.Command("batch"), Run: answerAll},
		breaker.GlobalBatches(), breaker.MaxBatchSize(32), breaker.BatchDelay(time.Millisecond))

	for _, f := range []struct {
		name       string
		goroutines int
		call       contender
	}{
		{"through a queue to one worker", 256, func() bool { return queued(ctx) }},
		{"rate limit", 1, func() bool { return limited(ctx) }},
		{"Start and Wait", 1, func() bool { return answered(breaker.Start(ctx, cached, doNothing, nil).Wait()) }},
		{"a client's method", 1, func() bool {
			return answered(breaker.Call(ctx, client, "Get", func(ctx context.Context, api work) (int, error) { return api(ctx) }))
		}},
		{"new scope, logged call", 1, func() bool { return plain(breaker.WithScope(ctx)) }},
		{"new scope, cache miss", 1, func() bool { return answered(breaker.DoCached(breaker.WithScope(ctx), cached, 1, doNothing, nil)) }},
		{"cache hit", 1, func() bool { return answered(breaker.DoCached(scope, cached, 1, doNothing, nil)) }},
		{"collapser, 32 keys a batch", 256, func() bool { return answered(collapser.Get(ctx, nextKey.Add(1))) }},
	} {
		comparison, err := compare(ctx, f.call, func() bool { return plain(ctx) }, f.goroutines, 7)
		if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		r.row(f.name, strconv.Itoa(f.goroutines), nanos(comparison.ours), nanos(comparison.theirs), times(1/comparison.fasterBy))
	}
	return nil
}

func answered(value int, err error) bool { return value == answer && err == nil }

func answerAll(_ context.Context, keys []int64) (map[int64]int, error) {
	values := make(map[int64]int, len(keys))
	for _, key := range keys {
		values[key] = answer
	}
	return values, nil
}
