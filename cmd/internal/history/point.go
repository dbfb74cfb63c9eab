package history

import (
	"cmp"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// groups is the counts that a point keeps, in their stored order. Together they are metrics.Calls.
var groups = [...]metrics.OutcomeSet{
	metrics.Success.Only(), metrics.Failure.Only(), metrics.Timeout.Only(), metrics.Rejections, metrics.ShortCircuited.Only(), metrics.BadRequest.Only(),
}

// Point is one command over a stretch of time.
type Point struct {
	Time time.Time
	// Seconds is for how many seconds of the stretch there were figures, and OpenSeconds for how
	// many of them the circuit was open somewhere.
	Seconds, OpenSeconds int64
	// calls is by group, times metrics.RateUnit.
	calls [len(groups)]int64
	// These are the highest in the stretch.
	Hosts, OpenHosts, MissingHosts int64
	Partial, Estimated             bool
	// Latency is the mean, p50, p90, p99 and maximum in microseconds, or -1 where unknown.
	Latency [5]int64
	// Worst and Slowest name a host that stood out, if one did.
	Worst, Slowest string
}

// Count returns how many calls of the stretch had one of some outcomes. A point does not tell
// the kinds of rejection apart, so the set must have all of them or none.
func (p *Point) Count(outcomes metrics.OutcomeSet) (count float64) {
	for i, group := range groups {
		if group&outcomes != 0 {
			count += float64(p.calls[i]) / metrics.RateUnit
		}
	}
	return count
}

// pointSum is an unfinished point, with what is needed to add more seconds to it.
type pointSum struct {
	Point
	histogram      metrics.Histogram
	worst, slowest majorityHost
}

// majorityHost is the host that stood out for longest, and by how many seconds more than the others.
type majorityHost struct {
	host    string
	seconds int64
}

func (m *majorityHost) add(other majorityHost) {
	switch {
	case other.host == m.host:
		m.seconds += other.seconds
	case other.seconds > m.seconds:
		*m = majorityHost{other.host, other.seconds - m.seconds}
	default:
		m.seconds -= other.seconds
	}
}

// name leaves out a host that was merely the first to fail, or the last to recover, by a moment.
func (m *majorityHost) name(seconds int64) string {
	if m.seconds < min(5, (seconds+1)/2) {
		return ""
	}
	return m.host
}

// sample is one second of a series. Its counts cover a whole window, in which each call stays for
// many samples, so the calls of this second come from its rates instead.
func sample(s *metrics.Series, rollup *metrics.Snapshot, at time.Time) pointSum {
	one := pointSum{histogram: s.Histogram, Point: Point{
		Time: at, Seconds: 1, OpenSeconds: min(1, s.Levels.OpenHosts),
		Hosts: s.Levels.Hosts, OpenHosts: s.Levels.OpenHosts, MissingHosts: rollup.MissingHosts, Partial: rollup.Partial,
	}}
	for i, group := range groups {
		one.calls[i] = s.Rates.Sum(group)
	}
	worst, slowest := s.Outliers()
	one.worst = majorityHost{worst.Instance, metrics.Flag(worst.Instance != "")}
	one.slowest = majorityHost{slowest.Instance, metrics.Flag(slowest.Instance != "")}
	return one
}

func (s *pointSum) add(other *pointSum) {
	if s.Seconds == 0 {
		*s = *other
		return
	}
	s.Seconds += other.Seconds
	s.OpenSeconds += other.OpenSeconds
	for i, n := range other.calls {
		s.calls[i] = max(s.calls[i], s.calls[i]+n) // The maximum stops at an overflow.
	}
	s.Hosts, s.OpenHosts, s.MissingHosts = max(s.Hosts, other.Hosts), max(s.OpenHosts, other.OpenHosts), max(s.MissingHosts, other.MissingHosts)
	s.Partial = s.Partial || other.Partial
	s.histogram = metrics.MergeHistograms(s.histogram, other.histogram)
	s.worst.add(other.worst)
	s.slowest.add(other.slowest)
}

// point works out the percentiles, from the histograms of every second so far.
func (s *pointSum) point() Point {
	p := s.Point
	p.Worst, p.Slowest, p.Estimated = s.worst.name(s.Seconds), s.slowest.name(s.Seconds), !s.histogram.Exact()
	p.Latency = [5]int64{-1, -1, -1, -1, -1}
	if mean, known := s.histogram.Mean(); known {
		p.Latency[0] = int64(mean + 0.5)
	}
	if values, known := s.histogram.Percentiles(); known {
		copy(p.Latency[1:], []int64{values[metrics.P50], values[metrics.P90], values[metrics.P99], values[metrics.P100]})
	}
	return p
}

// Transition is a circuit that opened or closed in a cluster.
type Transition struct {
	Cluster string
	metrics.Transition
}

func newestFirst(a, b Transition) int { return cmp.Or(b.At.Compare(a.At), cmp.Compare(b.Seq, a.Seq)) }
