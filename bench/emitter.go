package main

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

// emitter plays any number of instances. Each sends its commands twice a second, every event
// flushed on its own as Java does, and no event like the one before it.
type emitter struct {
	// frames are made beforehand, or making them would take the CPU that the readers need.
	frames [][][]byte
	sent   atomic.Int64
}

const distinctFrames = 31

func newEmitter(ctx context.Context, args []string) (*emitter, error) {
	commands, err := strconv.Atoi(args[0])
	if err != nil {
		return nil, err
	}
	// With its request already cancelled, the handler writes one frame and returns.
	over, cancel := context.WithCancel(ctx)
	cancel()
	var e emitter
	handler := stream.Handler(&randomSource{rand.New(rand.NewPCG(1, 2)), commands})
	for range distinctFrames {
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, httptest.NewRequestWithContext(over, http.MethodGet, "/", nil))
		events := bytes.SplitAfter(recorder.Body.Bytes(), []byte("\n\n"))
		e.frames = append(e.frames, events[:len(events)-1])
	}
	return &e, nil
}

func (e *emitter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/sent" {
		_, _ = fmt.Fprint(w, e.sent.Load())
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	control := http.NewResponseController(w)
	time.Sleep(rand.N(stream.DefaultInterval))
	tick := time.NewTicker(stream.DefaultInterval)
	defer tick.Stop()
	for i := rand.IntN(len(e.frames)); ; i++ {
		frame := e.frames[i%len(e.frames)]
		for _, event := range frame {
			if _, err := w.Write(event); err != nil || control.Flush() != nil {
				return
			}
		}
		e.sent.Add(int64(len(frame) - 1)) // less the ping
		select {
		case <-r.Context().Done():
			return
		case <-tick.C:
		}
	}
}

// randomSource makes snapshots with figures like those of a service under load.
type randomSource struct {
	random   *rand.Rand
	commands int
}

func (*randomSource) Changed() <-chan struct{} { return nil }

func (s *randomSource) Snapshot() *metrics.Snapshot {
	snapshot := &metrics.Snapshot{Hosts: 1, Series: make([]metrics.Series, s.commands)}
	for i := range snapshot.Series {
		series := &snapshot.Series[i]
		series.Name, series.Group = fmt.Sprintf("Service%05dCommand", i), fmt.Sprintf("Group%d", i/4)
		counts := &series.Counts
		counts[metrics.Hosts], counts[metrics.Success] = 1, 50+s.random.Int64N(2000)
		for _, c := range []metrics.Count{
			metrics.Failure, metrics.Timeout, metrics.PoolRejected, metrics.BadRequest, metrics.CacheHit,
			metrics.FallbackSuccess, metrics.ErrorReturned, metrics.Active, metrics.PeakActive,
		} {
			counts[c] = s.random.Int64N(25)
		}
		for setting, value := range map[metrics.Setting]int{
			metrics.WindowMillis: 10000, metrics.TimeoutMillis: 250 * (1 + i%4), metrics.VolumeThreshold: 20,
			metrics.ErrorThreshold: 50 + 30*(i%2), metrics.SleepWindowMillis: 5000, metrics.CircuitEnabled: 1,
			metrics.Inline: i % 3 / 2, metrics.InterruptOnTimeout: 1, metrics.MaxConcurrent: 10,
			metrics.MaxConcurrentFallbacks: 10, metrics.CacheEnabled: 1, metrics.LogEnabled: 1,
		} {
			series.Settings.Include(setting, int64(value))
		}
		var function, total metrics.Recorder
		for range 200 {
			took := int64(float64(5000*(1+i%20)) * math.Exp(0.7*s.random.NormFloat64()))
			function.Record(took, 1)
			total.Record(took+s.random.Int64N(2000), 1)
		}
		series.Histogram, series.Total = metrics.Collect(&function), metrics.Collect(&total)
	}
	return snapshot
}
