package metrics

import "time"

// MaxCount is the most events that one snapshot may report for a window. It leaves room
// to add up thousands of such snapshots, with their histograms, without overflow.
const MaxCount = 1e11

// Count names a figure that adds up across hosts.
type Count uint8

// Events in the rolling window. Those up to Batched also have a rate.
const (
	// Every call ends in exactly one of these eight, unless it is cancelled or is answered
	// from the cache.
	Success Count = iota
	Failure
	Timeout
	PoolRejected
	SemaphoreRejected
	RateLimited
	ShortCircuited
	BadRequest

	Executed // calls that a pool started
	Batched  // requests that a collapser took

	Cancelled
	CacheHit
	Collapsed
	Emit
	ErrorReturned // calls that gave the caller an error: Hystrix's "exceptions thrown"
	FallbackSuccess
	FallbackFailure
	FallbackMissing
	FallbackRejected
	FallbackDisabled
	FallbackEmit
	Refused // calls that a pool turned away
	Batches

	// The rest are levels at the time of the snapshot, unless a comment says otherwise.
	Hosts
	OpenHosts // includes half-open and forced open
	HalfOpenHosts
	WouldOpenHosts // only observed, and would otherwise be open
	Active
	PeakActive // each host's highest in the window
	Queued
	Workers
	PeakWorkers // since the pool was made
	CoreWorkers
	MaxWorkers
	TasksStarted   // since the pool was made
	TasksCompleted // since the pool was made
	NumCounts
)

const (
	// NumRates bounds the counts that have a rate.
	NumRates = Batched + 1
	// NumEvents bounds the counts that are events in the window.
	NumEvents = Batches + 1
)

var countNames = [NumCounts]string{
	Success: "success", Failure: "failure", Timeout: "timeout", PoolRejected: "poolRejected",
	SemaphoreRejected: "semaphoreRejected", RateLimited: "rateLimited", ShortCircuited: "shortCircuited", Executed: "executed",
	Batched: "batched", BadRequest: "badRequest", Cancelled: "cancelled", CacheHit: "cacheHit",
	Collapsed: "collapsed", Emit: "emit", ErrorReturned: "errorReturned", FallbackSuccess: "fallbackSuccess",
	FallbackFailure: "fallbackFailure", FallbackMissing: "fallbackMissing", FallbackRejected: "fallbackRejected",
	FallbackDisabled: "fallbackDisabled", FallbackEmit: "fallbackEmit", Refused: "refused", Batches: "batches",
	Hosts: "hosts", OpenHosts: "openHosts", HalfOpenHosts: "halfOpenHosts", WouldOpenHosts: "wouldOpenHosts",
	Active: "active", PeakActive: "peakActive", Queued: "queued", Workers: "workers", PeakWorkers: "peakWorkers",
	CoreWorkers: "coreWorkers", MaxWorkers: "maxWorkers", TasksStarted: "tasksStarted",
	TasksCompleted: "tasksCompleted",
}

// String returns the count's name in the native encoding.
func (c Count) String() string { return countNames[c] }

// Counts holds a value for each [Count].
type Counts [NumCounts]int64

// Calls is what callers lived through: successes, bad requests, which are answers too, and errors.
func (c *Counts) Calls() int64 { return c[Success] + c[BadRequest] + c.Errors() }

// Errors is the calls that failed, timed out or were refused. Short circuits are among them, so an open
// circuit never looks healthy.
func (c *Counts) Errors() int64 { return c[Failure] + c[Timeout] + c.Rejected() + c[ShortCircuited] }

// Rejected is the calls turned away by a concurrency limit or a rate limit.
func (c *Counts) Rejected() int64 { return c[PoolRejected] + c[SemaphoreRejected] + c[RateLimited] }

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
func (r *Rates) Set(c Count, events float64, window time.Duration) {
	r[c] = capped(events * RateUnit * float64(time.Second) / float64(window))
}

// PerSecond returns one rate.
func (r *Rates) PerSecond(c Count) float64 { return float64(r[c]) / RateUnit }

// CallsPerSecond is the rate of [Counts.Calls].
func (r *Rates) CallsPerSecond() float64 {
	var sum int64
	for _, rate := range r[:BadRequest+1] {
		sum = addCapped(sum, rate)
	}
	return float64(sum) / RateUnit
}
