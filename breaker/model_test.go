package breaker_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fusebox/fusebox/breaker"
	m "github.com/fusebox/fusebox/metrics"
)

// model is the circuit as the docs describe it, written for clarity alone.
type model struct {
	volume, percent, limit int
	sleep                  time.Duration

	now, openedAt, probeUntil time.Duration
	state                     breaker.State
	// generation counts changes of state. A call's outcome is ignored once the generation that admitted
	// it has ended.
	generation, running, streak int
	ended                       []modelCall
}

type modelCall struct {
	at      time.Duration
	outcome m.Outcome
	// generation is -1 for a call that the circuit does not judge by.
	generation int
}

func (c *model) moveTo(state breaker.State) {
	c.state = state
	c.openedAt = c.now
	c.generation++
	c.streak = 0
}

// admit returns the outcome of a call that is refused, or else Success.
func (c *model) admit(rejected m.Outcome) m.Outcome {
	switch {
	case c.state == breaker.Open && c.now >= c.openedAt+c.sleep:
		c.moveTo(breaker.HalfOpen)
	case c.state == breaker.Open, c.state == breaker.HalfOpen && c.now < c.probeUntil:
		c.ended = append(c.ended, modelCall{c.now, m.ShortCircuited, -1})
		return m.ShortCircuited
	}
	c.probeUntil = c.now + max(c.sleep, time.Second)
	if c.running >= c.limit {
		c.record(c.generation, rejected)
		return rejected
	}
	c.running++
	return m.Success
}

func (c *model) record(generation int, outcome m.Outcome) {
	neutral := outcome != m.Success && outcome != m.BadRequest && outcome != m.Failure
	if generation != c.generation || neutral {
		c.ended = append(c.ended, modelCall{c.now, outcome, -1})
	} else {
		c.ended = append(c.ended, modelCall{c.now, outcome, generation})
	}
	switch {
	case generation != c.generation:
	case c.state == breaker.HalfOpen && neutral:
		c.probeUntil = 0
	case c.state == breaker.HalfOpen && outcome != m.Failure:
		c.moveTo(breaker.Closed)
	case c.state == breaker.HalfOpen:
		c.moveTo(breaker.Open)
	case !neutral:
		calls := c.count(func(call modelCall) bool { return call.generation == generation })
		errors := c.count(func(call modelCall) bool { return call.generation == generation && call.outcome == m.Failure })
		c.streak++
		if outcome != m.Failure {
			c.streak = 0
		}
		if (calls >= c.volume && 100*errors >= c.percent*calls) || (calls < c.volume && c.streak >= c.volume) {
			c.moveTo(breaker.Open)
		}
	}
}

func (c *model) count(matches func(modelCall) bool) (n int) {
	for _, call := range c.ended {
		if call.at/time.Second > c.now/time.Second-10 && matches(call) {
			n++
		}
	}
	return n
}

// inWindow returns how many calls with an outcome the last 10 s have. That is exact, except while the start
// of the window lies among the calls of one second.
func (c *model) inWindow(outcome m.Outcome) (fewest, most int64) {
	start := c.now - 10*time.Second
	var someLeft, someStay bool
	for _, call := range c.ended {
		if call.at/time.Second == start/time.Second {
			someLeft, someStay = someLeft || call.at <= start, someStay || call.at > start
		}
	}
	for _, call := range c.ended {
		uncertain := someLeft && someStay && call.at/time.Second == start/time.Second
		fewest += m.Flag(call.outcome == outcome && call.at > start && !uncertain)
		most += m.Flag(call.outcome == outcome && (call.at > start || uncertain))
	}
	return fewest, most
}

func TestCircuitAgreesWithAModel(t *testing.T) {
	endings := map[m.Outcome]work{m.Success: succeed, m.Failure: fail, m.BadRequest: badInput, m.Cancelled: ignored}
	outcomes := rapid.SampledFrom([]m.Outcome{m.Success, m.Success, m.Failure, m.Failure, m.Failure, m.BadRequest, m.Cancelled})
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			want := model{
				volume: rapid.IntRange(0, 6).Draw(t, "volume"), percent: rapid.IntRange(0, 100).Draw(t, "percent"),
				limit: rapid.IntRange(1, 4).Draw(t, "limit"), sleep: time.Duration(rapid.IntRange(0, 4000).Draw(t, "sleep")) * ms,
			}
			options := with(breaker.Timeout(0), breaker.VolumeThreshold(want.volume), breaker.ErrorThreshold(want.percent),
				breaker.MaxConcurrent(want.limit), breaker.SleepWindow(want.sleep))
			rejected := m.PoolRejected
			if rapid.Bool().Draw(t, "inline") {
				options = append(options, breaker.Inline())
				rejected = m.SemaphoreRejected
			}
			reg := breaker.NewRegistry()
			command := reg.Command("Get", options...)

			type running struct {
				generation int
				ending     chan work
			}
			var calls []running
			defer func() {
				for _, call := range calls {
					call.ending <- succeed
				}
			}()
			start := func(*rapid.T) {
				ending := make(chan work, 1)
				go func() {
					_, _ = breaker.Do(context.Background(), command, func(ctx context.Context) (string, error) { return (<-ending)(ctx) })
				}()
				synctest.Wait()
				if want.admit(rejected) == m.Success {
					calls = append(calls, running{want.generation, ending})
				}
			}
			end := func(t *rapid.T) {
				if len(calls) == 0 {
					return
				}
				i := rapid.IntRange(0, len(calls)-1).Draw(t, "call")
				outcome := outcomes.Draw(t, "outcome")
				calls[i].ending <- endings[outcome]
				synctest.Wait()
				want.running--
				want.record(calls[i].generation, outcome)
				calls = append(calls[:i], calls[i+1:]...)
			}
			t.Repeat(map[string]func(*rapid.T){
				"start": start, "end": end,
				"start and end": func(t *rapid.T) { start(t); end(t) },
				"wait": func(t *rapid.T) {
					d := time.Duration(rapid.IntRange(1, 6000).Draw(t, "ms")) * ms
					time.Sleep(d)
					want.now += d
				},
				"": func(t *rapid.T) {
					require.Equal(t, want.state, command.State())
					series := reg.Snapshot().Series[0]
					counts := series.Counts
					require.EqualValues(t, want.running, series.Levels.Active)
					for _, outcome := range []m.Outcome{m.Success, m.Failure, m.BadRequest, m.Cancelled, m.ShortCircuited, rejected} {
						fewest, most := want.inWindow(outcome)
						require.True(t, fewest <= counts[outcome] && counts[outcome] <= most, "%s: %d is outside %d to %d", outcome, counts[outcome], fewest, most)
					}
				},
			})
		})
	})
}
