package hystrix

import (
	"cmp"
	"fmt"
	"time"

	"github.com/go-faster/jx"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

// Append appends a snapshot as Hystrix's events, and the ping that goes with them.
func Append(frame []byte, snapshot *metrics.Snapshot, now time.Time) []byte {
	w := &jx.Writer{Buf: frame}
	for i := range snapshot.Series {
		series := &snapshot.Series[i]
		numbers := hystrixNumbers(series, now)
		w.RawStr("data: ")
		separator := `{"`
		for _, f := range eventFields[series.Kind] {
			w.RawStr(separator)
			w.RawStr(f.key)
			w.RawStr(`":`)
			writeValue(w, f, series, &numbers)
			separator = `,"`
		}
		w.RawStr("}\n\n")
	}
	w.RawStr("ping: \n\n")
	return w.Buf
}

// hystrixNumbers works out what to send so that the Hystrix Dashboard draws true figures.
// It expects Turbine's sums, and divides some of them by the number of hosts. It also drops
// an event that lacks a field, so here an unknown has to be a zero.
func hystrixNumbers(series *metrics.Series, now time.Time) (numbers [numNumbers]int64) {
	counts, levels, totals := &series.Counts, &series.Levels, &series.Totals
	hosts := max(1, levels.Hosts)
	copy(numbers[:], counts[:])
	numbers[hostsSlot], numbers[openHostsSlot] = levels.Hosts, levels.OpenHosts
	numbers[activeSlot], numbers[peakActiveSlot], numbers[queuedSlot] = levels.Active, levels.PeakActive, levels.Queued
	numbers[workersSlot], numbers[coreWorkersSlot], numbers[maxWorkersSlot] = levels.Workers, levels.CoreWorkers, levels.MaxWorkers
	numbers[peakWorkersSlot], numbers[tasksStartedSlot], numbers[tasksCompletedSlot] = totals.PeakWorkers, totals.TasksStarted, totals.TasksCompleted
	// Hystrix has no rate limit, and this is its nearest kind of rejection.
	numbers[metrics.SemaphoreRejected] += counts[metrics.RateLimited]
	for s := range setting.Reported {
		// The low end makes a flag true only if it is so on every host.
		r, known := series.Settings.Get(s)
		numbers[settingSlot(s)] = int64(r.Min)
		if !known && s == setting.CircuitEnabled {
			numbers[settingSlot(s)] = 1
		}
	}
	numbers[settingSlot(setting.Window)] = series.WindowLength().Milliseconds()
	if series.Kind == metrics.Pool {
		numbers[settingSlot(setting.Window)] *= hosts
		numbers[settingSlot(setting.QueueThreshold)] *= hosts
	}
	numbers[threadTimeout] = numbers[settingSlot(setting.Timeout)]
	numbers[currentTime] = now.UnixMilli()
	numbers[requestCount] = counts.Sum(metrics.HystrixRequests)
	numbers[errorCount] = counts.Sum(metrics.HystrixRequests & metrics.Errors)
	// Dividing last keeps 29 of 100 from becoming 28%.
	numbers[errorPercentage] = int64(100 * float64(hosts) * float64(counts.Errors()) / float64(max(1, counts.Calls())))

	unit := unitsPerWireUnit(series.Kind)
	summary := func(into []int64, h *metrics.Histogram) {
		mean, _ := h.Mean()
		into[0] = int64(mean * float64(hosts) / unit)
		values, _ := h.Percentiles()
		for p, value := range values {
			into[1+p] = int64(float64(value) * float64(hosts) / unit)
		}
	}
	summary(numbers[mainSummary:], &series.Histogram)
	if series.TotalLatency == series.Histogram {
		copy(numbers[totalSummary:], numbers[mainSummary:totalSummary])
	} else {
		summary(numbers[totalSummary:], &series.TotalLatency)
	}
	return numbers
}

func writeValue(w *jx.Writer, f field, series *metrics.Series, numbers *[numNumbers]int64) {
	switch f.form {
	case integerForm:
		w.Int64(numbers[f.slot])
	case flagForm:
		w.Bool(numbers[f.slot] != 0)
	case nullForm:
		w.Null()
	case textForm:
		w.Str(setting.ValidName(textOf(series, f.slot)))
	case strategyForm:
		w.Str([]string{"THREAD", "SEMAPHORE"}[min(1, numbers[f.slot])])
	case openForm:
		open, hosts := numbers[f.slot], series.Levels.Hosts
		if open > 0 && open < hosts {
			w.Str(fmt.Sprintf(`{"false":%d,"true":%d}`, hosts-open, open))
		} else {
			w.Bool(open > 0)
		}
	case percentilesForm, percentilesWithoutMinForm:
		separator := `{"`
		for p := range metrics.NumPercentiles {
			if p != metrics.P0 || f.form == percentilesForm {
				w.RawStr(separator)
				w.RawStr(p.String())
				w.RawStr(`":`)
				w.Int64(numbers[f.slot+slot(p)])
				separator = `,"`
			}
		}
		w.ObjEnd()
	}
}

func textOf(series *metrics.Series, s slot) string {
	switch s {
	case typeText:
		return eventTypes[series.Kind]
	case groupText:
		return cmp.Or(series.Group, series.Name)
	case poolText:
		return cmp.Or(series.Pool, series.Group, series.Name)
	default:
		return series.Name
	}
}
