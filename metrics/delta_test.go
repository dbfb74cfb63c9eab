package metrics_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
)

func TestTallyGivesBackItsFigures(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := anySeries.Draw(t, "series").Figures
		f.TotalLatency = *mergeHistograms(rapid.SliceOfN(histograms, 0, 4).Draw(t, "parts")...)
		require.NoError(t, f.Tally().Check(m.MaxCount))
		assert.Equal(t, f, f.Tally().Figures())
		assert.Equal(t, f.Counts, f.Tally().Counts())
	})
}

func TestTallyOfTheDocs(t *testing.T) {
	fifty := testkit.Command("", 10*time.Microsecond, m.Counts{m.Success: 50})
	assert.Equal(t, "01 01 32 32 F4 03 02 2C 64", fmt.Sprintf("% X", string(fifty.Tally())))
}

func TestMalformedTalliesAreRefused(t *testing.T) {
	for name, tally := range map[string]m.Tally{
		"counts cut short":         "\x00\x03\x01",
		"list cut short":           "\x01\x00\x01\x00\x01\x04",
		"bucket repeated":          "\x01\x00\x02\x00\x02\x15\x01",
		"bucket past the end":      "\x01\x00\x01\x00\x02\xfd\x7f",
		"negative count":           "\x01\x00\x01\x00\x02\x14\x01",
		"count is not the buckets": "\x01\x00\x02\x00\x01\x15",
		"level below zero":         "\x02\x00\x00\x00\x00\x00\x02\x14\x01",
		"fraction of a sample":     "\x02\x00\x00\x00\x00\x00\x03\x15\x04\x01",
		"percentile past the end":  "\x03\x00\x01\x00\x00\xff\x7f\x00\x00\x00\x00\x00\x00\x00\x00",
	} {
		assert.ErrorIs(t, tally.Check(m.MaxCount), m.ErrMalformedTally, name)
	}
	assert.ErrorIs(t, m.NewTally(&m.Counts{m.Failure: 11}, new(m.Latencies)).Check(10), m.ErrTallyTooLarge)
}

func hostDelta(host int, series ...m.Series) *m.Delta {
	d := testkit.Delta(uint64(host+1), time.Unix(1000, 0), series...)
	d.Covers[0].Instance = fmt.Sprintf("host%03d", host)
	return d
}

func mergeDeltasInRandomGroups(t *rapid.T, all []*m.Delta) *m.Delta {
	if len(all) == 1 || rapid.IntRange(0, 3).Draw(t, "flat") == 0 {
		return m.MergeDeltas(all)
	}
	cut := rapid.IntRange(1, len(all)-1).Draw(t, "cut")
	return m.MergeDeltas([]*m.Delta{mergeDeltasInRandomGroups(t, all[:cut]), mergeDeltasInRandomGroups(t, all[cut:])})
}

// comparableSums leaves out the hosts that a merged delta may, and the two forms of a lone summary.
func comparableSums(deltas ...*m.Delta) (sums []any) {
	for _, sum := range m.SumDeltas(deltas, nil) {
		hosts := slices.DeleteFunc(sum.Hosts, func(h m.HostFigures) bool { return h.Errors == 0 && h.Mean() == 0 })
		slices.SortFunc(hosts, func(a, b m.HostFigures) int { return strings.Compare(a.Instance, b.Instance) })
		function, _ := sum.Histogram.Percentiles()
		total, _ := sum.TotalLatency.Percentiles()
		sums = append(sums, sum.Key, sum.Counts, function, total, sum.Histogram.Count(), hosts)
	}
	return sums
}

func TestDeltasAddUpTheSameInAnyOrderAndGrouping(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var all []*m.Delta
		for host, snapshot := range rapid.SliceOfN(snapshots, 1, 7).Draw(t, "snapshots") {
			all = append(all, hostDelta(host, snapshot.Series...))
			all[host].Transitions = []m.Transition{{Command: all[host].Covers[0].Instance}}
		}
		merged := mergeDeltasInRandomGroups(t, rapid.Permutation(all).Draw(t, "order"))
		assert.Equal(t, comparableSums(all...), comparableSums(merged))
		require.Len(t, merged.Transitions, len(all))
		for _, transition := range merged.Transitions {
			assert.Equal(t, transition.Command, merged.Covers[transition.Cover].Instance)
		}
	})
}

func TestMergedDeltaKeepsTheHostsThatDidWorst(t *testing.T) {
	var all []*m.Delta
	for host := range 300 {
		// The first hosts are the slowest, and the last have the most errors.
		all = append(all, hostDelta(host, testkit.Command("Get", time.Duration(1000-host)*time.Millisecond, m.Counts{m.Success: 1000, m.Failure: int64(max(0, host-49))})))
	}
	sum := m.SumDeltas([]*m.Delta{m.MergeDeltas(all)}, nil)[0]
	require.Len(t, sum.Hosts, m.MaxSlowHosts+m.MaxErringHosts)
	assert.Equal(t, []string{"host019", "host200"}, []string{sum.Hosts[19].Instance, sum.Hosts[20].Instance})
	assert.Equal(t, m.HostFigures{Instance: "host299", Calls: 1250, Errors: 250, Timed: 1250, TotalTime: 1250 * 701_000}, sum.Hosts[119])
	assert.EqualValues(t, 150, sum.UnlistedErring)
}

func TestLedgerAgreesWithAListOfEveryMoment(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var ledger m.Ledger
		counted := map[[2]int64]bool{}
		for range rapid.IntRange(1, 40).Draw(t, "deltas") {
			d, old, all := new(m.Delta), 0, [][2]int64{}
			for _, origin := range rapid.SliceOfNDistinct(rapid.Int64Range(1, 3), 1, 3, rapid.ID).Draw(t, "origins") {
				from := rapid.Int64Range(0, 30).Draw(t, "from")
				c := m.Cover{Origin: uint64(origin), From: from, To: from + rapid.Int64Range(1, 4).Draw(t, "length")}
				d.Covers = append(d.Covers, c)
				for at := c.From; at < c.To; at++ {
					all, old = append(all, [2]int64{origin, at}), old+int(m.Flag(counted[[2]int64{origin, at}]))
				}
			}
			want, known := map[int]m.Verdict{0: m.New, len(all): m.Repeated}[old]
			if !known {
				want = m.Overlapping
			}
			require.Equal(t, want, ledger.Add(d))
			for _, moment := range all {
				counted[moment] = counted[moment] || want == m.New
			}
		}
	})
}
