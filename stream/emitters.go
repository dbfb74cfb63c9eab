package stream

import (
	"errors"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

// maxEventCount is well under metrics.MaxCount, so that the sum of many such events is still
// accepted by the next turbine.
const maxEventCount = metrics.MaxCount / 100

// No fleet has this many hosts, and no call takes a week.
const (
	maxHosts         = 10_000_000
	maxLatencyMillis = float64(7 * 24 * time.Hour / time.Millisecond)
)

// maxLevel bounds the counts that are not events in a window, such as a pool's lifetime total.
const maxLevel = 1e15

// emitter is what a connection has shown about the program at its other end. No event says
// which that is, yet they mean different things by the same fields.
type emitter struct {
	// envoy is remembered because its pool events alone would pass for Turbine's.
	envoy bool
	// skipsUnchanged is Turbine 1, whose silence about a series does not mean that it is gone.
	skipsUnchanged bool
}

var errAbsurdCount = errors.New("a count or a latency is too large to be true")

// normalize undoes an emitter's habits, so that the event means what Hystrix's would, summed
// over hosts where it adds up. It leaves 0 hosts if the series is gone.
func (m *emitter) normalize(e *event, kind metrics.Kind) error {
	n := &e.numbers
	for _, value := range n[:metrics.NumOutcomes] {
		if value > maxEventCount {
			return errAbsurdCount
		}
	}
	timed := n[currentTime] >= 0
	// Envoy's time is in seconds.
	m.envoy = m.envoy || (timed && n[currentTime] < 1e11 && string(e.text(groupText)) == "NA")
	hosts := &n[hostsSlot]
	if m.envoy || *hosts < 0 || (*hosts < 1 && timed) {
		*hosts = 1
	}
	if *hosts > maxHosts/100 {
		return errAbsurdCount
	}
	if *hosts > 1 {
		m.undoSums(e, kind, timed)
	}
	if kind != metrics.Command {
		return nil
	}

	if max(n[mainOutline], n[mainOutline+1+slot(metrics.P50)], n[mainOutline+1+slot(metrics.P99)]) > maxLatencyMillis {
		return errAbsurdCount
	}

	n[openHostsSlot] *= *hosts
	for _, v := range e.votes {
		if v.slot == openHostsSlot && v.value == 1 {
			n[v.slot] = v.hosts
		}
	}
	n[openHostsSlot] = min(n[openHostsSlot], *hosts)
	if e.isFromOpossum() {
		n[metrics.Failure] = max(0, n[metrics.Failure]-max(0, n[metrics.Timeout])-max(0, n[metrics.SemaphoreRejected]))
		n[metrics.FallbackSuccess] = n[metrics.FallbackEmit]
		n[metrics.BadRequest], n[metrics.Emit], n[metrics.FallbackEmit] = 0, 0, 0
	}
	// hystrixjs repeats its failures as bad requests, and has no real ones.
	if e.unknownStrategy && n[metrics.BadRequest] == n[metrics.Failure] {
		n[metrics.BadRequest] = 0
	}
	// Old versions have only the thread timeout. hystrix-go and Envoy send 0 for what they do not know.
	if timeout := &n[settingSlot(setting.Timeout)]; *timeout < 0 && n[threadTimeout] > 0 {
		*timeout = n[threadTimeout]
	}
	for _, s := range [...]metrics.Setting{setting.MaxConcurrent, setting.MaxConcurrentFallbacks} {
		if n[settingSlot(s)] == 0 {
			n[settingSlot(s)] = metrics.Unknown
		}
	}
	return nil
}

// undoSums divides what an aggregator added up although it does not add up.
func (m *emitter) undoSums(e *event, kind metrics.Kind, timed bool) {
	hosts := e.numbers[hostsSlot]
	for s := mainOutline; s < totalOutline+outlineSlots; s++ {
		e.numbers[s] /= hosts
	}
	turbine2 := e.quotedWindow || e.text(typeAndNameText) != nil
	turbine1 := !turbine2 && !timed
	m.skipsUnchanged = m.skipsUnchanged || turbine1
	// Our own rollup in this format sums a pool's settings too, for the Hystrix Dashboard.
	if turbine1 || (!turbine2 && kind == metrics.Pool) {
		for _, f := range eventFields[kind] {
			if f.form == integerForm && (f.slot == threadTimeout || (f.slot >= firstSetting && f.slot < mainOutline)) {
				e.numbers[f.slot] /= hosts
			}
		}
	}
}

// isFromOpossum knows that emitter by a constant and by the figures that it repeats in other
// fields. It counts timeouts and rejections as failures too, and failures as bad requests.
func (e *event) isFromOpossum() bool {
	n := &e.numbers
	return n[threadTimeout] == 300 && e.text(poolText) == nil && n[metrics.Emit] >= 0 &&
		n[metrics.Emit] == n[requestCount] && n[metrics.BadRequest] == n[metrics.Failure]
}

// fill writes a normalized event over a series, except for its key and OpenSince.
func (e *event) fill(series *metrics.Series) {
	keepText(&series.Group, e.text(groupText))
	keepText(&series.Pool, e.text(poolText))
	counts := &series.Counts
	for c := range counts {
		counts[c] = whole(e.numbers[c])
	}
	n := &e.numbers
	series.Levels = metrics.Levels{
		Hosts: whole(n[hostsSlot]), OpenHosts: whole(n[openHostsSlot]), Active: whole(n[activeSlot]), PeakActive: whole(n[peakActiveSlot]),
		Queued: whole(n[queuedSlot]), Workers: whole(n[workersSlot]), CoreWorkers: whole(n[coreWorkersSlot]), MaxWorkers: whole(n[maxWorkersSlot]),
	}
	series.Totals = metrics.Totals{
		PeakWorkers: whole(n[peakWorkersSlot]), TasksStarted: whole(n[tasksStartedSlot]), TasksCompleted: whole(n[tasksCompletedSlot]),
	}
	series.Settings = metrics.Settings{}
	for s := range metrics.MaxSettings {
		if value := e.numbers[settingSlot(s)]; value >= 0 {
			series.Settings.Include(s, whole(value))
		}
	}
	for _, v := range e.votes {
		if v.slot >= firstSetting && v.slot < mainOutline {
			series.Settings.Include(metrics.Setting(v.slot-firstSetting), whole(v.value))
		}
	}
	series.Rates = metrics.Rates{}
	addMissingRates(series)

	measured := counts.Sum(metrics.Ran)
	if series.Kind == metrics.Collapser {
		measured = counts[metrics.Batches]
	}
	series.Histogram = e.histogram(mainOutline, measured, series.Kind)
	series.TotalLatency = metrics.Histogram{}
	if series.Kind == metrics.Command {
		series.TotalLatency = e.histogram(totalOutline, measured, series.Kind)
	}
}

func (e *event) histogram(first slot, measured int64, kind metrics.Kind) metrics.Histogram {
	outline := metrics.Outline{Mean: e.numbers[first]}
	copy(outline.Percentiles[:], e.numbers[first+1:])
	return outline.Histogram(measured, unitsPerWireUnit(kind))
}

// addMissingRates gives each count that has no rate the one that it makes over the series's window.
func addMissingRates(series *metrics.Series) {
	window := metrics.DefaultWindow
	if r, _ := series.Settings.Get(setting.Window); r.Min > 0 {
		window = (time.Duration(r.Min) + time.Duration(r.Max)) * time.Millisecond / 2
	}
	for c := range metrics.NumRates {
		if n := series.Counts[c]; n > 0 && series.Rates[c] == 0 {
			series.Rates.Set(c, float64(n), window)
		}
	}
}

// whole rounds a number, and takes an unknown one as 0.
func whole(value float64) int64 {
	if value <= 0 {
		return 0
	}
	if value > maxLevel {
		return maxLevel
	}
	return int64(value + 0.5)
}

// keepText allocates only when the text has changed.
func keepText(kept *string, text []byte) {
	if *kept != string(text) {
		*kept = string(validText(text))
	}
}
