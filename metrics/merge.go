package metrics

import (
	"maps"
	"slices"
)

// Merge returns one snapshot of all the instances in the given ones.
func Merge(snapshots ...*Snapshot) *Snapshot {
	var m Merger
	for _, s := range snapshots {
		m.Add(s)
	}
	return m.Take()
}

// Merger merges snapshots one at a time. It keeps its working memory between merges, and
// its zero value is ready. It is not safe for concurrent use.
type Merger struct {
	hosts, missingHosts int64
	partial             bool
	via                 map[string]int64
	sums                map[Key]*seriesSum
	transitions         []Transition
}

type seriesSum struct {
	series                     Series
	parts                      int
	histograms, totalLatencies []Histogram
}

// Add merges in a snapshot, whose series may be in any order. The caller may change it afterwards.
func (m *Merger) Add(s *Snapshot) { m.AddInstance("", s) }

// AddInstance is Add for a snapshot that an instance sent, so that it can be named as an outlier.
func (m *Merger) AddInstance(instance string, s *Snapshot) {
	if len(s.Via) > 0 {
		instance = ""
	}
	m.partial = m.partial || s.Partial
	for origin, tiers := range s.Via {
		if m.via == nil {
			m.via = map[string]int64{}
		}
		if known, ok := m.via[origin]; !ok || tiers < known {
			m.via[origin] = tiers
		}
	}
	if m.sums == nil {
		m.sums = make(map[Key]*seriesSum, len(s.Series))
	}
	m.hosts += s.Hosts
	m.missingHosts += s.MissingHosts
	m.transitions = append(m.transitions, s.Transitions...)
	for i := range s.Series {
		series := &s.Series[i]
		sum := m.sums[series.Key]
		if sum == nil {
			sum = new(seriesSum)
			m.sums[series.Key] = sum
		}
		sum.parts++
		if sum.parts == 1 {
			sum.series = *series
		} else {
			sum.series.add(series)
		}
		// An old Turbine speaks for several hosts, and is not one to blame.
		if instance != "" && series.Kind == Command && series.Levels.Hosts <= 1 {
			worst, slowest := series.asOutliers(instance)
			sum.series.keepWorse(&worst, &slowest)
		}
		sum.histograms = append(sum.histograms, series.Histogram)
		sum.totalLatencies = append(sum.totalLatencies, series.TotalLatency)
	}
}

// Take returns the merge of what was added, and starts a new one.
func (m *Merger) Take() *Snapshot {
	maps.DeleteFunc(m.sums, func(_ Key, sum *seriesSum) bool { return sum.parts == 0 })
	sums := slices.SortedFunc(maps.Values(m.sums), func(a, b *seriesSum) int { return a.series.Compare(b.series.Key) })
	merged := &Snapshot{Hosts: m.hosts, MissingHosts: m.missingHosts, Partial: m.partial, Via: m.via, Series: make([]Series, len(sums))}
	for i, sum := range sums {
		merged.Series[i] = sum.take()
	}
	slices.SortFunc(m.transitions, compareTransitions)
	merged.Transitions = append(merged.Transitions, m.transitions[max(0, len(m.transitions)-MaxTransitions):]...)
	*m = Merger{sums: m.sums, transitions: m.transitions[:0]}
	return merged
}

func (sum *seriesSum) take() Series {
	series := sum.series
	series.Histogram = MergeHistograms(sum.histograms...)
	// Without queueing or fallbacks the two are the same.
	series.TotalLatency = series.Histogram
	if !slices.Equal(sum.totalLatencies, sum.histograms) {
		series.TotalLatency = MergeHistograms(sum.totalLatencies...)
	}
	clear(sum.histograms)
	clear(sum.totalLatencies)
	sum.parts, sum.histograms, sum.totalLatencies = 0, sum.histograms[:0], sum.totalLatencies[:0]
	return series
}
