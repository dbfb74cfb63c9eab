package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
	nativewire "github.com/fusebox/fusebox/internal/wire/native"
	"github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

// emitter plays any number of instances. Each sends its commands twice a second, every event
// flushed on its own as Java does, and no event like the one before it.
type emitter struct {
	// frames are made beforehand, or making them would take the CPU that the readers need.
	frames [][][]byte
	seed   maphash.Seed
	busy   *busyLoad
	// sent counts a command in each frame that has it, which is an event in Java's format.
	sent, bytes atomic.Int64
	backlogAt   atomic.Int64
	commands    int
	format      string
}

const distinctFrames = 31

// The formats of an emitter. Any other name is a fixture in testdata/streams, whose values stay the same.
const (
	java     = "java"
	native   = "native"
	shuffled = "fields shuffled"
	wide     = "1 us to minutes"
	churning = "reconnecting"
)

func newEmitter(ctx context.Context, args []string) (*emitter, error) {
	commands, err := strconv.Atoi(args[0])
	if err != nil {
		return nil, err
	}
	e := emitter{commands: commands, format: args[1], seed: maphash.MakeSeed()}
	source := &randomService{rand.New(rand.NewPCG(1, 2)), commands, map[bool]float64{false: 0.7, true: 4}[e.format == wide]}
	if e.format == native {
		e.busy = newBusyLoad(source)
		return &e, nil
	}
	for range max(3, min(distinctFrames, 30_000/commands)) {
		frame := javaFrame(ctx, stream.Handler(source))
		switch e.format {
		case java, wide, churning:
		case shuffled:
			frame = shuffleFields(frame)
		default:
			frame, err = repeatFixture(e.format, commands)
			if err != nil {
				return nil, err
			}
		}
		events := bytes.SplitAfter(frame, []byte("\n\n"))
		e.frames = append(e.frames, events[:len(events)-1])
	}
	return &e, nil
}

func javaFrame(ctx context.Context, handler http.Handler) []byte {
	// With its request already cancelled, the handler writes one frame and returns.
	over, cancel := context.WithCancel(ctx)
	cancel()
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, httptest.NewRequestWithContext(over, http.MethodGet, "/", nil))
	return recorder.Body.Bytes()
}

var member = regexp.MustCompile(`"\w+":(\{[^}]*\}|[^,}]+)`)

func shuffleFields(frame []byte) (out []byte) {
	for line := range bytes.Lines(frame) {
		if members := member.FindAll(line, -1); members != nil {
			rand.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
			out = fmt.Appendf(out, "data: {%s}\n\n", bytes.Join(members, []byte(",")))
		}
	}
	return out
}

func repeatFixture(name string, commands int) (out []byte, err error) {
	fixture, err := os.ReadFile("testdata/streams/" + name + ".sse")
	event := regexp.MustCompile(`data:.*"HystrixCommand".*`).Find(fixture)
	for i := range commands {
		out = fmt.Appendf(out, "%s\n\n", regexp.MustCompile(`"name": ?"`).ReplaceAll(event, fmt.Appendf(nil, "${0}C%d", i)))
	}
	return out, err
}

func (e *emitter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/sent" {
		_ = json.NewEncoder(w).Encode(sentSoFar{e.sent.Load(), e.bytes.Load(), time.Since(time.Unix(0, e.backlogAt.Load()))})
		return
	}
	// Instances do not tick together. A request for the older part of a backlog has no ticks.
	backlog := r.Header.Get(nativewire.BacklogHeader)
	if backlog == "" || backlog == nativewire.LaterIfLarge {
		time.Sleep(rand.N(stream.DefaultInterval))
	} else {
		e.backlogAt.Store(time.Now().UnixNano())
	}
	if e.busy != nil {
		service := &busyService{busyLoad: e.busy, origin: maphash.String(e.seed, r.URL.Path), onReport: func() { e.sent.Add(int64(e.commands)) }}
		r.Header.Set(nativewire.RequestHeader, nativewire.Encoding)
		stream.Handler(service).ServeHTTP(countingWriter{w, &e.bytes}, r)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	control := http.NewResponseController(w)
	tick := time.NewTicker(stream.DefaultInterval)
	defer tick.Stop()
	// One connection in twenty ends each second.
	for i := rand.IntN(len(e.frames)); e.format != churning || rand.IntN(40) > 0; i++ {
		for _, event := range e.frames[i%len(e.frames)] {
			if _, err := w.Write(event); err != nil || control.Flush() != nil {
				return
			}
		}
		e.sent.Add(int64(e.commands))
		select {
		case <-r.Context().Done():
			return
		case <-tick.C:
		}
	}
}

type sentSoFar struct {
	Events, Bytes int64
	// SinceBacklog is how long ago the older part of a backlog was last sent.
	SinceBacklog time.Duration
}

func (s *sentSoFar) read(ctx context.Context, targets []string) error {
	return getJSON(ctx, strings.TrimSuffix(targets[0], "0")+"sent", s)
}

type countingWriter struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.bytes.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

func (w countingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// randomService makes snapshots with figures like those of a service under load.
type randomService struct {
	random   *rand.Rand
	commands int
	// spread is the standard deviation of the logarithm of latency.
	spread float64
}

func (*randomService) Changed() <-chan struct{} { return nil }

func (s *randomService) Snapshot() *metrics.Snapshot {
	snapshot := &metrics.Snapshot{Hosts: 1, Series: make([]metrics.Series, s.commands)}
	for i := range snapshot.Series {
		series := &snapshot.Series[i]
		series.Name, series.Group = fmt.Sprintf("Service%05dCommand", i), fmt.Sprintf("Group%d", i/4)
		counts := &series.Counts
		counts[metrics.Success] = 50 + s.random.Int64N(2000)
		for _, c := range []metrics.Outcome{
			metrics.Failure, metrics.Timeout, metrics.PoolRejected, metrics.BadRequest, metrics.CacheHit,
			metrics.FallbackSuccess, metrics.ErrorReturned,
		} {
			counts[c] = s.random.Int64N(25)
		}
		series.Levels = metrics.Levels{Hosts: 1, Active: s.random.Int64N(25), PeakActive: s.random.Int64N(25)}
		for id, value := range map[metrics.Setting]int{
			setting.Window: 10000, setting.Timeout: 250 * (1 + i%4), setting.VolumeThreshold: 20,
			setting.ErrorThreshold: 50 + 30*(i%2), setting.SleepWindow: 5000, setting.CircuitEnabled: 1,
			setting.Inline: i % 3 / 2, setting.InterruptOnTimeout: 1, setting.MaxConcurrent: 10,
			setting.MaxConcurrentFallbacks: 10, setting.RequestCacheEnabled: 1, setting.RequestLogEnabled: 1,
		} {
			series.Settings.Include(id, int64(value))
		}
		series.SetRates(metrics.DefaultWindow)
		var function, total metrics.Recorder
		for range 200 {
			took := s.latency(i)
			function.Record(took, 1)
			total.Record(took+s.random.Int64N(2000), 1)
		}
		series.Histogram, series.TotalLatency = function.Histogram(), total.Histogram()
	}
	return snapshot
}
