package breaker_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	m "github.com/fusebox/fusebox/metrics"
)

// collapserFixture answers each key with its digits, and fails a batch that holds a negative one.
type collapserFixture struct {
	*fixture
	collapser *breaker.Collapser[int, string]
	ctx       context.Context

	mu      sync.Mutex
	batches [][]int
}

const unanswered = 404

type tenant struct{}

func withCollapser(t *testing.T, batch breaker.Batch[int, string], options []breaker.Option, test func(*collapserFixture)) {
	t.Helper()
	withCommand(t, nil, func(f *fixture) {
		c := &collapserFixture{fixture: f, ctx: breaker.WithScope(f.Context())}
		batch.Command = f.command
		if batch.Run == nil {
			batch.Run = c.run
		}
		c.collapser = breaker.NewCollapser(f.reg, "Ratings", batch, options...)
		test(c)
	})
}

var plainBatch breaker.Batch[int, string]

func (c *collapserFixture) run(_ context.Context, keys []int) (map[int]string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.batches = append(c.batches, slices.Sorted(slices.Values(keys)))
	values := map[int]string{}
	for _, key := range keys {
		if key < 0 {
			return nil, errDown
		} else if key != unanswered {
			values[key] = strconv.Itoa(key)
		}
	}
	return values, nil
}

func (c *collapserFixture) ask(ctx context.Context, keys ...int) (results []<-chan result) {
	for _, key := range keys {
		done := make(chan result, 1)
		go func() {
			value, err := c.collapser.Get(ctx, key)
			done <- result{value, err}
		}()
		synctest.Wait()
		results = append(results, done)
	}
	return results
}

func (c *collapserFixture) assertBatches(want ...[]int) {
	c.Helper()
	time.Sleep(time.Second)
	c.mu.Lock()
	defer c.mu.Unlock()
	assert.ElementsMatch(c, want, c.batches)
}

func TestBatchesLeaveOnTicksCountedFromTheFirstKey(t *testing.T) {
	withCollapser(t, plainBatch, nil, func(c *collapserFixture) {
		start := time.Now()
		var last <-chan result
		for _, at := range []int{0, 5, 13, 19, 27} {
			time.Sleep(time.Duration(at)*ms - time.Since(start))
			last = c.ask(c.ctx, at)[0]
		}
		assert.Equal(c, result{value: "27"}, <-last)
		assert.Equal(c, 30*ms, time.Since(start))
		c.assertBatches([]int{0, 5}, []int{13, 19}, []int{27})

		c.assertEvents(events{m.Success: 3, m.Collapsed: 5})
		series := c.reg.Snapshot().Find(m.Collapser, "Ratings")
		assertEvents(c.T, series, events{m.Batched: 5, m.Batches: 3})
		sizes, _ := series.Histogram.Percentiles()
		assert.EqualValues(c, 2, sizes[m.P50])
		assert.Equal(c, "Get[SUCCESS, COLLAPSED][0ms]x3", breaker.RequestLog(c.ctx))
	})
}

func TestFullBatchLeavesAtOnce(t *testing.T) {
	withCollapser(t, plainBatch, with(breaker.MaxBatchSize(2)), func(c *collapserFixture) {
		results := c.ask(c.ctx, 1, 2, 3)
		assert.Len(c, results[0], 1)
		assert.Empty(c, results[2])
		c.assertBatches([]int{1, 2}, []int{3})
	})
}

func TestOneShardsFailureSparesTheOthers(t *testing.T) {
	withCollapser(t, breaker.Batch[int, string]{Shard: func(key int) string { return strconv.FormatBool(key < 0) }}, nil, func(c *collapserFixture) {
		results := c.ask(c.ctx, 1, -1, 2, -2)
		c.assertBatches([]int{1, 2}, []int{-2, -1})
		assert.Equal(c, []result{{value: "1"}, {err: errDown}, {value: "2"}, {err: errDown}}, []result{<-results[0], <-results[1], <-results[2], <-results[3]})
	})
}

func TestBatchesArePerRequestUnlessGlobal(t *testing.T) {
	for option, want := range map[breaker.Option][][]int{{}: {{1, 2}, {3, 4}}, breaker.GlobalBatches(): {{1, 2, 3, 4}}} {
		withCollapser(t, plainBatch, with(option), func(c *collapserFixture) {
			c.ask(c.ctx, 1, 2)
			c.ask(breaker.WithScope(c.Context()), 3, 4)
			c.assertBatches(want...)
		})
	}
}

func TestGlobalBatchCarriesNobodysContext(t *testing.T) {
	batch := breaker.Batch[int, string]{Run: func(ctx context.Context, _ []int) (map[int]string, error) {
		name, _ := ctx.Value(tenant{}).(string)
		return map[int]string{1: name}, nil
	}}
	for option, want := range map[breaker.Option]string{{}: "acme", breaker.GlobalBatches(): ""} {
		withCollapser(t, batch, with(option), func(c *collapserFixture) {
			assert.Equal(c, result{value: want}, <-c.ask(context.WithValue(c.ctx, tenant{}, "acme"), 1)[0])
		})
	}
}

func TestEqualKeysShareAPlaceUnlessTheCacheIsOff(t *testing.T) {
	for enabled, wantErr := range map[bool]error{true: nil, false: breaker.ErrDuplicateKey} {
		withCollapser(t, plainBatch, with(breaker.RequestCacheEnabled(enabled)), func(c *collapserFixture) {
			results := c.ask(c.ctx, slices.Repeat([]int{7}, 10)...)
			c.assertBatches([]int{7})
			assert.Equal(c, result{value: "7"}, <-results[0])
			for _, later := range results[1:] {
				assert.ErrorIs(c, (<-later).err, wantErr)
			}
		})
	}
}

func TestCancellingTakesOutAKeyThatNobodyElseWants(t *testing.T) {
	withCollapser(t, plainBatch, nil, func(c *collapserFixture) {
		impatient, cancel := context.WithCancel(c.ctx)
		gone := c.ask(impatient, 1, 2)
		c.ask(c.ctx, 2, 3)
		cancel()
		require.ErrorIs(c, (<-gone[0]).err, context.Canceled)
		c.assertBatches([]int{2, 3})

		request, end := context.WithCancel(c.ctx)
		c.ask(request, 4, 5)
		end()
		c.assertBatches([]int{2, 3})
	})
}

func TestBatchInFlightIsCancelledWhenEverybodyHasLeft(t *testing.T) {
	batch := breaker.Batch[int, string]{Run: func(ctx context.Context, _ []int) (map[int]string, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}}
	withCollapser(t, batch, nil, func(c *collapserFixture) {
		impatient, cancel := context.WithTimeout(c.ctx, 50*ms)
		defer cancel()
		c.ask(impatient, 1, 2)
		time.Sleep(60 * ms)
		c.assertEvents(events{m.Cancelled: 1, m.Collapsed: 2})
	})
}

func TestKeyWithoutAnAnswerFailsAlone(t *testing.T) {
	withCollapser(t, plainBatch, nil, func(c *collapserFixture) {
		results := c.ask(c.ctx, 1, unanswered)
		require.NoError(c, (<-results[0]).err)
		assert.ErrorIs(c, (<-results[1]).err, breaker.ErrNoResponse)
	})
}

func TestBatchFallback(t *testing.T) {
	batch := breaker.Batch[int, string]{Fallback: func(_ context.Context, keys []int, cause error) (map[int]string, error) {
		return map[int]string{keys[0]: cause.Error()}, nil
	}}
	withCollapser(t, batch, nil, func(c *collapserFixture) { assert.Equal(c, result{value: "down"}, <-c.ask(c.ctx, -1)[0]) })
}

func TestPanicInABatchReachesItsCallers(t *testing.T) {
	withCollapser(t, breaker.Batch[int, string]{Run: func(context.Context, []int) (map[int]string, error) { panic("oops") }}, nil, func(c *collapserFixture) {
		assert.PanicsWithValue(c, "oops", func() { _, _ = c.collapser.Get(c.ctx, 1) })
	})
}

func TestFailedBatchIsCached(t *testing.T) {
	withCollapser(t, plainBatch, nil, func(c *collapserFixture) {
		for range 2 {
			_, err := c.collapser.GetCached(c.ctx, -1)
			require.ErrorIs(c, err, errDown)
		}
		c.assertBatches([]int{-1})
		assertEvents(c.T, c.reg.Snapshot().Find(m.Collapser, "Ratings"), events{m.Batched: 1, m.Batches: 1, m.CacheHit: 1})

		c.collapser.ClearCache(c.ctx, -1)
		_, _ = c.collapser.GetCached(c.ctx, -1)
		c.assertBatches([]int{-1}, []int{-1})
	})
}

func TestCollapserMistakes(t *testing.T) {
	withCollapser(t, plainBatch, nil, func(c *collapserFixture) {
		require.ErrorIs(c, (<-c.ask(c.Context(), 1)[0]).err, breaker.ErrNoScope)

		c.collapser = breaker.NewCollapser(c.reg, "Bad", breaker.Batch[int, string]{Command: c.reg.Command("Bad", breaker.Timeout(-1)), Run: c.run})
		for _, failed := range c.ask(c.ctx, 1, 2) {
			require.ErrorContains(c, (<-failed).err, "Timeout(-1ns)")
		}
		c.assertBatches()
		err := breaker.NewCollapser(c.reg, "Bad", plainBatch, breaker.Timeout(ms)).Err()
		require.ErrorContains(c, err, "Timeout(1ms): it has no meaning here")
		assert.ErrorContains(c, err, "needs a Command and a Run")
	})
}
