package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"

	"github.com/sony/gobreaker/v2"

	"github.com/fusebox/fusebox/breaker"
)

// surveyPeer is what a Go developer would otherwise write: gobreaker, with context.WithTimeout.
func surveyPeer(commands, status int, refused bool) func(int) bool {
	fn := workFor(status)
	circuits := make([]*gobreaker.CircuitBreaker[int], commands)
	for i := range circuits {
		circuits[i] = gobreaker.NewCircuitBreaker[int](gobreaker.Settings{Timeout: 1 << 50, ReadyToTrip: func(gobreaker.Counts) bool { return refused }})
		_, _ = circuits[i].Execute(func() (int, error) { return 0, errDown })
	}
	return func(i int) bool {
		return answered(circuits[i].Execute(func() (int, error) {
			ctx, cancel := context.WithTimeout(context.Background(), 1<<40)
			defer cancel()
			return fn(ctx)
		}))
	}
}

func workFor(status int) work {
	if status == http.StatusOK {
		return doNothing
	}
	return fail
}

func viaDo(strategy breaker.Option) adapter {
	return func(reg *breaker.Registry, destinations, status int) func(int) bool {
		fn, commands := workFor(status), make([]*breaker.Command, destinations)
		for i := range commands {
			commands[i] = reg.Command(strconv.Itoa(i), strategy)
		}
		return func(i int) bool { return answered(breaker.Do(context.Background(), commands[i], fn)) }
	}
}

// benchSurvey runs every way of making a call under conditions that nothing was tuned to.
func benchSurvey(ctx context.Context, r *report) error {
	shapes := []struct{ commands, goroutines int }{{1, 1}, {1, 2}, {1, 256}, {10_000, 1}, {10_000, 2}, {10_000, 256}}
	headings := []string{"NS A CALL (PEER), BY COMMANDS x GOROUTINES", "ENDING"}
	for _, shape := range shapes {
		headings = append(headings, fmt.Sprintf("%d x %d", shape.commands, shape.goroutines))
	}
	r.row(headings...)
	for i, way := range append([]namedAdapter{{"inline (gobreaker)", viaDo(breaker.Inline())}, {"default (gobreaker)", viaDo(breaker.Isolated())}}, adapters...) {
		for _, ending := range []string{"succeeding", "failing", "refused"} {
			status := map[bool]int{true: http.StatusOK, false: http.StatusInternalServerError}[ending == "succeeding"]
			cells := []string{way.name, ending}
			var ours, theirs func(int) bool
			for _, shape := range shapes {
				if shape.goroutines == 1 {
					reg := breaker.NewRegistry(breaker.ForceClosed(true), breaker.Timeout(1<<40))
					ours = way.make(reg, shape.commands, status)
					theirs = surveyPeer(shape.commands, status, ending == "refused")
					if i >= 2 {
						theirs = way.make(nil, shape.commands, status)
					}
					for command := range shape.commands {
						ours(command)
					}
					// A default would not reach the routes.
					for _, command := range reg.Commands() {
						if err := command.Configure(breaker.ForceOpen(ending == "refused")); err != nil {
							return err
						}
					}
				}
				expect := func(call func(int) bool) contender {
					return func() bool { return call(rand.IntN(shape.commands)) == (status == http.StatusOK) }
				}
				comparison, err := compare(ctx, expect(ours), expect(theirs), shape.goroutines, surveyRounds)
				if err != nil {
					return fmt.Errorf("%s, %s: %w", way.name, ending, err)
				}
				cells = append(cells, fmt.Sprintf("%.0f (%.0f)", comparison.ours, comparison.theirs))
			}
			r.row(cells...)
		}
	}
	return nil
}
