package main

import (
	"context"
	"errors"
	"time"

	"github.com/afex/hystrix-go/hystrix"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/sony/gobreaker/v2"

	"github.com/fusebox/fusebox/breaker"
)

type callCase struct {
	name, peerName string
	fusebox, peer  contender
	// goals is how many times faster Fusebox must be on one goroutine and on two.
	goals [2]float64
}

type work = func(context.Context) (int, error)

const answer, fallbackAnswer = 1, 2

var errDown = errors.New("down")

func doNothing(context.Context) (int, error) { return answer, nil }
func fail(context.Context) (int, error)      { return 0, errDown }

func readDone(ctx context.Context) (int, error) {
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	default:
		return answer, nil
	}
}

func fallback(context.Context, error) (int, error) { return fallbackAnswer, nil }

func callCases() []callCase {
	inline, none := breaker.Inline(), breaker.Timeout(0)
	return []callCase{
		{"inline, no timeout", "gobreaker", fusebox(doNothing, inline, none), gobreakerPlain(), [2]float64{1.5, 2}},
		{"inline, timeout", "gobreaker", fusebox(doNothing, inline), gobreakerWithTimeout(), [2]float64{4, 4}},
		{"inline, timeout, reads Done", "failsafe-go", fusebox(readDone, inline), failsafeGo(readDone), [2]float64{2, 2}},
		{"default", "hystrix-go", fusebox(doNothing), hystrixGo("plain", doNothing), [2]float64{3.5, 3.5}},
		{"default, reads Done", "hystrix-go", fusebox(readDone), hystrixGo("done", readDone), [2]float64{2, 2}},
		{"open circuit, fallback", "gobreaker", fuseboxOpen(), gobreakerOpen(), [2]float64{1.25, 1.25}},
		{"open circuit, no fallback", "gobreaker", fuseboxRefusal(), gobreakerRefusal(), [2]float64{1.25, 1.25}},
	}
}

func fusebox(fn work, options ...breaker.Option) contender {
	ctx, command := context.Background(), breaker.NewRegistry().Command("bench", options...)
	return func() bool {
		value, _ := breaker.Do(ctx, command, fn)
		return value == answer
	}
}

func openCommand() *breaker.Command {
	command := breaker.NewRegistry().Command("bench", breaker.SleepWindow(time.Hour))
	for command.State() == breaker.Closed {
		_, _ = breaker.Do(context.Background(), command, fail)
	}
	return command
}

func fuseboxRefusal() contender {
	ctx, command := context.Background(), openCommand()
	return func() bool {
		_, err := breaker.Do(ctx, command, doNothing)
		return err != nil
	}
}

func fuseboxOpen() contender {
	ctx, command := context.Background(), openCommand()
	return func() bool {
		value, _ := breaker.DoWithFallback(ctx, command, doNothing, fallback)
		return value == fallbackAnswer
	}
}

// newGobreaker has no rolling window, which is gobreaker at its fastest.
func newGobreaker() *gobreaker.CircuitBreaker[int] {
	return gobreaker.NewCircuitBreaker[int](gobreaker.Settings{Timeout: time.Hour})
}

func gobreakerPlain() contender {
	ctx, circuit := context.Background(), newGobreaker()
	return func() bool {
		value, _ := circuit.Execute(func() (int, error) { return doNothing(ctx) })
		return value == answer
	}
}

func gobreakerWithTimeout() contender {
	circuit := newGobreaker()
	return func() bool {
		value, _ := circuit.Execute(func() (int, error) {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			return doNothing(ctx)
		})
		return value == answer
	}
}

func openGobreaker() *gobreaker.CircuitBreaker[int] {
	circuit := newGobreaker()
	for circuit.State() == gobreaker.StateClosed {
		_, _ = circuit.Execute(func() (int, error) { return 0, errDown })
	}
	return circuit
}

func gobreakerRefusal() contender {
	ctx, circuit := context.Background(), openGobreaker()
	return func() bool {
		_, err := circuit.Execute(func() (int, error) { return doNothing(ctx) })
		return err != nil
	}
}

func gobreakerOpen() contender {
	ctx, circuit := context.Background(), openGobreaker()
	return func() bool {
		value, err := circuit.Execute(func() (int, error) { return doNothing(ctx) })
		if err != nil {
			value, _ = fallback(ctx, err)
		}
		return value == fallbackAnswer
	}
}

func failsafeGo(fn work) contender {
	executor := failsafe.With(
		circuitbreaker.NewBuilder[int]().WithFailureRateThreshold(0.5, 20, 10*time.Second).Build(),
		bulkhead.New[int](1024),
		timeout.New[int](time.Second),
	)
	run := func(execution failsafe.Execution[int]) (int, error) { return fn(execution.Context()) }
	return func() bool {
		value, _ := executor.GetWithExecution(run)
		return value == answer
	}
}

func hystrixGo(name string, fn work) contender {
	// It frees a permit some time after the call returns, so in a tight loop 1024 run out.
	hystrix.ConfigureCommand(name, hystrix.CommandConfig{MaxConcurrentRequests: 100_000})
	run := func(ctx context.Context) error {
		_, err := fn(ctx)
		return err
	}
	return func() bool { return hystrix.DoC(context.Background(), name, run, nil) == nil }
}
