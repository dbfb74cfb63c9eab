package hystrix

import (
	"time"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/internal/wire"
	"github.com/fusebox/fusebox/metrics"
)

// No call takes a week.
const maxLatencyMillis = float64(7 * 24 * time.Hour / time.Millisecond)

// emitter is what a connection has shown about the program at its other end. No event says
// which that is, yet they mean different things by the same fields.
type emitter struct {
	// envoy is remembered because its pool events alone would pass for Turbine's.
	envoy bool
	// skipsUnchanged is Turbine 1, whose silence about a series does not mean that it is gone.
	skipsUnchanged bool
}

// normalize undoes what an emitter does differently, so that the event means what Hystrix's would, summed
// over hosts where it adds up. It leaves 0 hosts if the series is gone.
func (em *emitter) normalize(e *event, kind metrics.Kind) error {
	n := &e.numbers
	for _, value := range n[:metrics.NumOutcomes] {
		if value > wire.MaxEventCount {
			return wire.ErrTooLarge
		}
	}
	hasTime := n[currentTime] >= 0
	// Envoy's time is in seconds.
	em.envoy = em.envoy || (hasTime && n[currentTime] < 1e11 && string(e.text(groupText)) == "NA")
	hosts := &n[hostsSlot]
	if em.envoy || *hosts < 0 || (*hosts < 1 && hasTime) {
		*hosts = 1
	}
	if *hosts > wire.MaxEventHosts {
		return wire.ErrTooLarge
	}
	if *hosts > 1 {
		em.undoSums(e, kind, hasTime)
	}
	if kind != metrics.Command {
		return nil
	}

	if max(n[mainSummary], n[mainSummary+1+slot(metrics.P50)], n[mainSummary+1+slot(metrics.P99)]) > maxLatencyMillis {
		return wire.ErrTooLarge
	}

	n[openHostsSlot] *= *hosts
	for _, v := range e.hostCounts {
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
func (em *emitter) undoSums(e *event, kind metrics.Kind, hasTime bool) {
	hosts := e.numbers[hostsSlot]
	for s := mainSummary; s < totalSummary+summarySlots; s++ {
		e.numbers[s] /= hosts
	}
	turbine2 := e.quotedWindow || e.text(typeAndNameText) != nil
	turbine1 := !turbine2 && !hasTime
	em.skipsUnchanged = em.skipsUnchanged || turbine1
	// Our own rollup in this format sums a pool's settings too, for the Hystrix Dashboard.
	if turbine1 || (!turbine2 && kind == metrics.Pool) {
		for _, f := range eventFields[kind] {
			if f.form == integerForm && (f.slot == threadTimeout || (f.slot >= firstSetting && f.slot < mainSummary)) {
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
