package metrics

import (
	"cmp"
	"math"
	"strings"
	"time"
)

// DefaultWindow is Hystrix's rolling window, assumed of a sender that does not state one.
const DefaultWindow = 10 * time.Second

// Kind says what a series describes.
type Kind uint8

// The kinds of series, in the order in which a snapshot lists them.
const (
	Command Kind = iota
	Pool
	Collapser
	NumKinds
)

// String returns the kind's name in the native encoding.
func (k Kind) String() string { return [NumKinds]string{"command", "pool", "collapser"}[k] }

// Key identifies a series. A pool and a command may share a name.
type Key struct {
	Kind Kind
	Name string
}

// Compare orders keys as a snapshot does.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Kind, other.Kind), strings.Compare(k.Name, other.Name))
}

// Series is one command, pool or collapser, on one instance or summed over many. It is a
// plain value: a copy shares nothing that can change.
type Series struct {
	Key
	// Group and Pool belong to commands. Where hosts disagree, the first in byte order stands.
	Group, Pool string
	// OpenSince is when the circuit opened on the host where it has been open longest.
	// It is zero when the circuit is closed everywhere, or nobody saw it open.
	OpenSince time.Time
	// Counts and Rates cover the rolling window.
	Counts   Counts
	Rates    Rates
	Levels   Levels
	Totals   Totals
	Settings Settings
	// Histogram is the function's own time for a command, in microseconds, and the batch
	// size for a collapser.
	Histogram Histogram
	// TotalLatency is a command's time with queueing and fallback, in microseconds.
	TotalLatency Histogram
	// Worst is the instance whose errors matter most, and Slowest the one with the highest mean.
	// An instance's own snapshot has neither.
	Worst, Slowest Outlier
}

// Window returns the rolling window of the series. Where hosts have different ones, it is
// the window over which the summed counts give the summed rates.
func (s *Series) Window() time.Duration {
	window, known := s.Settings.Get(WindowSetting)
	if !known || window.Max <= 0 {
		return DefaultWindow
	}
	// Readers of Hystrix's format divide requestCount by the window. Pools and collapsers have one count each.
	const divided = HystrixRequests | 1<<Executed | 1<<Batched
	count, rate := float64(s.Counts.Sum(divided)), float64(s.Rates.Sum(divided))/RateUnit
	if window.Min == window.Max || count == 0 || rate == 0 {
		return time.Duration(window.Max) * time.Millisecond
	}
	return time.Duration(max(1, min(math.Round(1000*count/rate), float64(window.Max)))) * time.Millisecond
}

// add merges everything but the histograms, which are cheaper to merge all at once.
func (s *Series) add(other *Series) {
	s.Group = firstKnown(s.Group, other.Group)
	s.Pool = firstKnown(s.Pool, other.Pool)
	if !other.OpenSince.IsZero() && (s.OpenSince.IsZero() || other.OpenSince.Before(s.OpenSince)) {
		s.OpenSince = other.OpenSince
	}
	for i, n := range &other.Counts {
		s.Counts[i] += n
	}
	for i, n := range &other.Rates {
		s.Rates[i] = addCapped(s.Rates[i], n)
	}
	s.Levels.add(&other.Levels)
	s.Totals.add(&other.Totals)
	s.Settings.add(&other.Settings)
	s.keepWorse(&other.Worst, &other.Slowest)
}

func firstKnown(a, b string) string {
	if a == b || b == "" || (a != "" && a < b) {
		return a
	}
	return b
}

// addCapped adds two numbers that are not negative, and stops at the largest int64.
func addCapped(a, b int64) int64 {
	return int64(min(uint64(a)+uint64(b), math.MaxInt64))
}

// capped rounds a number that is not negative, and stops short of overflow.
func capped(v float64) int64 {
	return int64(min(v+0.5, 1<<62))
}
