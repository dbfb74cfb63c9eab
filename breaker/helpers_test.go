package breaker_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/metrics"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const ms = time.Millisecond

var (
	errDown     = errors.New("down")
	errFallback = errors.New("no cached copy")
)

type (
	work     = func(context.Context) (string, error)
	fallback = func(context.Context, error) (string, error)
	events   = map[metrics.Outcome]int64
)

func succeed(context.Context) (string, error)        { return "fresh", nil }
func fail(context.Context) (string, error)           { return "", errDown }
func badInput(context.Context) (string, error)       { return "", breaker.BadRequest(errDown) }
func ignored(context.Context) (string, error)        { return "", breaker.AsIgnored.Mark(errDown) }
func useCopy(context.Context, error) (string, error) { return "copy", nil }
func noCopy(context.Context, error) (string, error)  { return "", errFallback }

// after ignores its context, as careless code does.
func after(d time.Duration, then work) work {
	return func(ctx context.Context) (string, error) {
		time.Sleep(d)
		return then(ctx)
	}
}

func untilCancelled(ctx context.Context) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

// fixture is one command in a synctest bubble.
type fixture struct {
	*testing.T
	reg     *breaker.Registry
	command *breaker.Command
	log     testkit.Output
	inline  bool
}

func withCommand(t *testing.T, options []breaker.Option, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, reg: breaker.NewRegistry()}
		f.reg.SetLogger(f.log.Logger())
		f.command = f.reg.Command("Get", options...)
		test(f)
		time.Sleep(time.Hour) // for abandoned work
	})
}

func withBothStrategies(t *testing.T, options []breaker.Option, test func(*fixture)) {
	t.Helper()
	t.Run("isolated", func(t *testing.T) { withCommand(t, options, test) })
	t.Run("inline", func(t *testing.T) {
		withCommand(t, append(with(breaker.Inline()), options...), func(f *fixture) {
			f.inline = true
			test(f)
		})
	})
}

func with(options ...breaker.Option) []breaker.Option { return options }

func (f *fixture) do(fn work) error {
	_, err := breaker.Do(f.Context(), f.command, fn)
	return err
}

func (f *fixture) repeat(n int, fn work) {
	for range n {
		_ = f.do(fn)
	}
}

type result struct {
	value string
	err   error
}

// start makes a call on another goroutine, and returns once it has ended or is blocked.
func (f *fixture) start(ctx context.Context, fn work, fb fallback) <-chan result {
	done := make(chan result, 1)
	go func() {
		value, err := breaker.DoWithFallback(ctx, f.command, fn, fb)
		done <- result{value, err}
	}()
	synctest.Wait()
	return done
}

func (f *fixture) trip() {
	for f.command.State() == breaker.Closed {
		_ = f.do(fail)
	}
}

func (f *fixture) series() *metrics.Series {
	return f.reg.Snapshot().Find(metrics.Command, f.command.Name())
}

func (f *fixture) rejected() metrics.Outcome {
	if f.inline {
		return metrics.SemaphoreRejected
	}
	return metrics.PoolRejected
}

func (f *fixture) assertEvents(want events) {
	f.Helper()
	assertEvents(f.T, f.series(), want)
}

// assertEvents checks every event in a series's window. Those not named must be zero.
func assertEvents(t *testing.T, series *metrics.Series, want events) {
	t.Helper()
	wanted, got := map[string]int64{}, map[string]int64{}
	for c := range metrics.NumOutcomes {
		if want[c] != 0 || series.Counts[c] != 0 {
			wanted[c.String()], got[c.String()] = want[c], series.Counts[c]
		}
	}
	assert.Equal(t, wanted, got)
}

func slowCopy(d time.Duration) fallback {
	return func(context.Context, error) (string, error) {
		time.Sleep(d)
		return "copy", nil
	}
}

// transitions returns whether each of the last minute's was an opening.
func (f *fixture) transitions() (opens []bool) {
	for d := range f.reg.Deltas(metrics.Position{}, f.reg.Report(metrics.Position{}, metrics.UpToNow).Position) {
		for _, transition := range d.Transitions {
			opens = append(opens, transition.Open)
		}
	}
	return opens
}
