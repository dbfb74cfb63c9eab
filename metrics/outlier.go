package metrics

import (
	"cmp"
	"math"
	"strings"
)

// Outlier is the instance that stands out in a merged series. It lets a rollup name a bad host
// without carrying every host.
type Outlier struct {
	// Instance is empty if there is none.
	Instance string
	// For the slowest host, Calls is those whose time was measured.
	Calls, Errors int64
	// Mean is in the units of the series's histogram.
	Mean int64
}

// CompareErrors is positive if o's errors matter more than the other's, and negative if they matter
// less. It is the one meaning of "worst" among hosts. Errors are weighted by their share of the
// calls, so that neither one failed call on an idle host nor a busy host's usual few outrank a
// host that is really failing.
func (o *Outlier) CompareErrors(other *Outlier) int {
	return cmp.Compare(o.weightedErrors(), other.weightedErrors())
}

func (o *Outlier) weightedErrors() float64 {
	return float64(o.Errors) * float64(o.Errors) / float64(max(1, o.Calls))
}

// tiebreak makes the order total, which keeps merging the same in any order.
func (o *Outlier) tiebreak(other *Outlier) int {
	return cmp.Or(strings.Compare(other.Instance, o.Instance), cmp.Compare(o.Calls, other.Calls),
		cmp.Compare(o.Errors, other.Errors), cmp.Compare(o.Mean, other.Mean))
}

// keepWorse makes each candidate the window's outlier if it is worse than the one so far.
func (w *Window) keepWorse(worst, slowest *Outlier) {
	if worst.Errors > 0 {
		order := worst.CompareErrors(&w.Worst)
		if order > 0 || (order == 0 && worst.tiebreak(&w.Worst) > 0) {
			w.Worst = *worst
		}
	}
	equallySlow := slowest.Mean == w.Slowest.Mean && slowest.Mean > 0
	if slowest.Mean > w.Slowest.Mean || (equallySlow && slowest.tiebreak(&w.Slowest) > 0) {
		w.Slowest = *slowest
	}
}

func (w *Window) asOutliers(instance string) (worst, slowest Outlier) {
	host := HostFigures{instance, w.Counts.Calls(), w.Counts.Errors(), w.Histogram.summed, w.Histogram.sum}
	return host.Outliers()
}

// Outliers returns Worst if its share of errors is at least twice that of the other hosts, and
// Slowest if its mean is at least twice theirs. When all hosts suffer alike, none is to blame.
func (s *Series) Outliers() (worst, slowest Outlier) {
	if s.Levels.Hosts < 2 {
		return worst, slowest
	}
	const fewestErrors, fewestCalls = 5, 5
	otherErrors, otherCalls := float64(s.Counts.Errors()-s.Worst.Errors), float64(s.Counts.Calls()-s.Worst.Calls)
	// Among many hosts one is always unlucky, so the errors must also be beyond chance.
	expected := float64(s.Worst.Calls) * otherErrors / max(1, otherCalls)
	errors := float64(s.Worst.Errors)
	if errors >= max(2*expected, expected+fewestErrors+4*math.Sqrt(expected)) {
		worst = s.Worst
	}
	mean, _ := s.Histogram.Mean()
	own := float64(min(s.Slowest.Calls, s.Histogram.summed))
	others := float64(s.Histogram.summed) - own
	if own >= fewestCalls && others > 0 {
		if float64(s.Slowest.Mean) >= 2*max(0, mean*(own+others)-float64(s.Slowest.Mean)*own)/others {
			slowest = s.Slowest
		}
	}
	return worst, slowest
}
