package metrics_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/metrics"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var shares = [metrics.NumPercentiles]float64{0, .25, .5, .75, .9, .95, .99, .995, 1}

func histogramOf(values ...int64) metrics.Histogram {
	var r metrics.Recorder
	for _, value := range values {
		r.Record(value, 1)
	}
	return r.Histogram()
}

func mergeHistograms(histograms ...metrics.Histogram) *metrics.Histogram {
	return new(metrics.MergeHistograms(histograms...))
}

// latencies spreads values over every magnitude.
var latencies = rapid.Custom(func(t *rapid.T) int64 {
	return rapid.Int64Range(0, 1<<rapid.IntRange(1, 31).Draw(t, "bits")).Draw(t, "value")
})

func TestMergedPercentilesAreWithinOnePercentOfThePooledSamples(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts := rapid.SliceOfN(rapid.SliceOfN(latencies, 1, 300), 1, 6).Draw(t, "hosts")
		var histograms []metrics.Histogram
		for _, values := range hosts {
			histograms = append(histograms, histogramOf(values...))
		}
		merged := mergeHistograms(histograms...)

		pooled := slices.Sorted(slices.Values(slices.Concat(hosts...)))
		got, known := merged.Percentiles()
		require.True(t, known)
		assert.True(t, merged.Exact())
		assert.EqualValues(t, len(pooled), merged.Count())
		for p, share := range shares {
			want := pooled[max(1, int(math.Ceil(share*float64(len(pooled))-1e-9)))-1]
			assert.InDelta(t, want, got[p], float64(want)/100, "percentile %s", metrics.Percentile(p))
		}
		var sum float64
		for _, value := range pooled {
			sum += float64(value)
		}
		mean, _ := merged.Mean()
		assert.InDelta(t, sum/float64(len(pooled)), mean, 1e-3)
	})
}

func TestRoundValuesReadBackUnchanged(t *testing.T) {
	for _, value := range []int64{0, 1, 255, 10_000, 250_000, 1_000_000, 60_000_000} {
		h := histogramOf(value)
		got, _ := h.Percentiles()
		assert.Equal(t, value, got[metrics.P50])
	}
}

func TestValuesOutOfRangeAreClampedNotDropped(t *testing.T) {
	h := histogramOf(-5, math.MaxInt64)
	got, _ := h.Percentiles()
	assert.EqualValues(t, 2, h.Count())
	assert.Zero(t, got[metrics.P0])
	assert.InEpsilon(t, metrics.MaxValue, got[metrics.P100], 0.01)
}

func TestEmptyHistogramKnowsNothing(t *testing.T) {
	var h metrics.Histogram
	_, hasMean := h.Mean()
	_, hasPercentiles := h.Percentiles()
	assert.False(t, hasMean)
	assert.False(t, hasPercentiles)
}

var summaries = rapid.Custom(func(t *rapid.T) metrics.Summary {
	values := rapid.SliceOfN(latencies, int(metrics.NumPercentiles), int(metrics.NumPercentiles)).Draw(t, "values")
	slices.Sort(values)
	summary := metrics.Summary{Mean: float64(values[metrics.P50])}
	for p, value := range values {
		summary.Percentiles[p] = float64(value)
	}
	return summary
})

func TestHostsWithOneSummaryMergeToThatSummary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		summary := summaries.Draw(t, "summary")
		counts := rapid.Int64Range(100, 1e6)
		merged := mergeHistograms(summary.Histogram(counts.Draw(t, "a"), 1), summary.Histogram(counts.Draw(t, "b"), 1))
		got, _ := merged.Percentiles()
		assert.False(t, merged.Exact())
		for p, want := range summary.Percentiles {
			assert.InDelta(t, want, got[p], want/100, "percentile %s", metrics.Percentile(p))
		}
	})
}

func flatSummary(value float64) *metrics.Summary {
	summary := &metrics.Summary{Mean: value}
	for p := range summary.Percentiles {
		summary.Percentiles[p] = value
	}
	return summary
}

func TestSummarysWeighByTheirCalls(t *testing.T) {
	merged := mergeHistograms(flatSummary(10).Histogram(9900, 1000), flatSummary(1000).Histogram(100, 1000))
	got, _ := merged.Percentiles()
	mean, _ := merged.Mean()
	assert.EqualValues(t, 10_000, got[metrics.P50])
	assert.EqualValues(t, 10_000, got[metrics.P99])
	assert.EqualValues(t, 1_000_000, got[metrics.P995])
	assert.InDelta(t, 19_900, mean, 0.5)
}

func TestSummaryWithoutCallsLeavesAHistogramExact(t *testing.T) {
	assert.True(t, mergeHistograms(histogramOf(5), flatSummary(1000).Histogram(0, 1)).Exact())
}

func TestSummaryMayKnowOnlyItsMean(t *testing.T) {
	summary := flatSummary(metrics.Unknown)
	summary.Mean = 7
	h := summary.Histogram(10, 1)
	mean, hasMean := h.Mean()
	_, hasPercentiles := h.Percentiles()
	assert.True(t, hasMean)
	assert.InDelta(t, 7, mean, 0)
	assert.False(t, hasPercentiles)
}

var histograms = rapid.OneOf(
	rapid.Map(rapid.SliceOfN(latencies, 0, 20), func(values []int64) metrics.Histogram { return histogramOf(values...) }),
	rapid.Custom(func(t *rapid.T) metrics.Histogram {
		summary := summaries.Draw(t, "summary")
		return summary.Histogram(rapid.Int64Range(0, 1e6).Draw(t, "count"), 1)
	}),
)
