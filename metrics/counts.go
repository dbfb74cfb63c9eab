package metrics

import "time"

// MaxCount is the most events that one snapshot may report for a window. It leaves room
// to add up thousands of such snapshots, with their histograms, without overflow.
const MaxCount = 1e11

// Counts holds how often each [Outcome] has happened.
type Counts [NumOutcomes]int64

// Add adds in other counts.
func (c *Counts) Add(other *Counts) {
	for outcome, n := range other {
		c[outcome] = addCapped(c[outcome], n)
	}
}

// Sum returns the count of some outcomes together.
func (c *Counts) Sum(outcomes OutcomeSet) int64 { return outcomes.sum(c[:]) }

// Calls returns the count of [Calls].
func (c *Counts) Calls() int64 { return c.Sum(Calls) }

// Errors returns the count of [Errors].
func (c *Counts) Errors() int64 { return c.Sum(Errors) }

// ErrorPercent is 100 x errors / calls, and 0 without calls.
func (c *Counts) ErrorPercent() float64 {
	return 100 * float64(c.Errors()) / float64(max(1, c.Calls()))
}

// RateUnit is one event a second in [Rates].
const RateUnit = 1e6

// Rates holds events a second, times [RateUnit]. Unlike floats, integers add up to the
// same sum in any order.
type Rates [NumRates]int64

// Set stores the rate of some events over a window.
func (r *Rates) Set(outcome Outcome, events float64, window time.Duration) {
	r[outcome] = capped(events * RateUnit * float64(time.Second) / float64(window))
}

// Sum returns the rate of some outcomes together, times [RateUnit]. Each of them must have a rate.
func (r *Rates) Sum(outcomes OutcomeSet) int64 { return outcomes.sum(r[:]) }

// PerSecond returns one rate.
func (r *Rates) PerSecond(outcome Outcome) float64 { return float64(r[outcome]) / RateUnit }

// CallsPerSecond is the rate of [Calls].
func (r *Rates) CallsPerSecond() float64 { return float64(r.Sum(Calls)) / RateUnit }
