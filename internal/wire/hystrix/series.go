package hystrix

import (
	"time"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/internal/wire"
	"github.com/fusebox/fusebox/metrics"
)

// fill writes a normalized event over a series, except for its key and OpenSince.
func (e *event) fill(series *metrics.Series) {
	wire.SetText(&series.Group, e.text(groupText))
	wire.SetText(&series.Pool, e.text(poolText))
	counts := &series.Counts
	for outcome := range counts {
		counts[outcome] = rounded(e.numbers[outcome])
	}
	n := &e.numbers
	series.Levels = metrics.Levels{
		Hosts: rounded(n[hostsSlot]), OpenHosts: rounded(n[openHostsSlot]), Active: rounded(n[activeSlot]), PeakActive: rounded(n[peakActiveSlot]),
		Queued: rounded(n[queuedSlot]), Workers: rounded(n[workersSlot]), CoreWorkers: rounded(n[coreWorkersSlot]), MaxWorkers: rounded(n[maxWorkersSlot]),
	}
	series.Totals = metrics.Totals{
		PeakWorkers: rounded(n[peakWorkersSlot]), TasksStarted: rounded(n[tasksStartedSlot]), TasksCompleted: rounded(n[tasksCompletedSlot]),
	}
	series.Settings = metrics.Settings{}
	for s := range metrics.MaxSettings {
		if value := e.numbers[settingSlot(s)]; value >= 0 {
			series.Settings.Include(s, rounded(value))
		}
	}
	for _, v := range e.hostCounts {
		if v.slot >= firstSetting && v.slot < mainSummary {
			series.Settings.Include(metrics.Setting(v.slot-firstSetting), rounded(v.value))
		}
	}
	series.SetRates(statedWindow(&series.Settings))

	measured := counts.Sum(metrics.Ran)
	if series.Kind == metrics.Collapser {
		measured = counts[metrics.Batches]
	}
	series.Histogram = e.histogram(mainSummary, measured, series.Kind)
	series.TotalLatency = metrics.Histogram{}
	if series.Kind == metrics.Command {
		series.TotalLatency = e.histogram(totalSummary, measured, series.Kind)
	}
}

// statedWindow takes the middle one where an old Turbine's hosts differ.
func statedWindow(settings *metrics.Settings) time.Duration {
	r, _ := settings.Get(setting.Window)
	if r.Min == 0 {
		return metrics.DefaultWindow
	}
	return (time.Duration(r.Min) + time.Duration(r.Max)) * time.Millisecond / 2
}

func (e *event) histogram(first slot, measured int64, kind metrics.Kind) metrics.Histogram {
	summary := metrics.Summary{Mean: e.numbers[first]}
	copy(summary.Percentiles[:], e.numbers[first+1:])
	return summary.Histogram(measured, unitsPerWireUnit(kind))
}

// rounded rounds a number, and takes an unknown one as 0.
func rounded(value float64) int64 {
	if value <= 0 {
		return 0
	}
	if value > wire.MaxLevel {
		return wire.MaxLevel
	}
	return int64(value + 0.5)
}
