package stream

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"strconv"
	"time"

	"github.com/fusebox/fusebox/internal/fanout"
	"github.com/fusebox/fusebox/internal/wire/hystrix"
	"github.com/fusebox/fusebox/internal/wire/native"
	"github.com/fusebox/fusebox/metrics"
)

// DefaultInterval is the time between frames unless [Interval] says otherwise.
const DefaultInterval = 500 * time.Millisecond

// Snapshotter is what [Handler] serves. A *breaker.Registry is one.
type Snapshotter interface {
	// Snapshot returns the current state.
	Snapshot() *metrics.Snapshot
	// Changed returns a channel that is closed when a circuit next changes state.
	Changed() <-chan struct{}
}

// Reporter is a [Snapshotter] that can also be sent in the native encoding, which has each call once. A
// *breaker.Registry is one.
type Reporter interface {
	Snapshotter
	// Report returns how the series stand that may have changed since an earlier report.
	Report(since metrics.Position, extent metrics.Extent) *metrics.Report
	// Deltas yields what happened between the positions of two reports, as far as that is still known.
	Deltas(after, until metrics.Position) iter.Seq[*metrics.Delta]
}

// Option changes how a [Handler] streams.
type Option func(*handler)

// Interval sets the time between frames. A change of state is sent at once regardless, and
// Fusebox's programs, which are sent only what has changed, get a frame at least once a second.
// It panics if d is not positive.
func Interval(d time.Duration) Option {
	if d <= 0 {
		panic(fmt.Sprintf("stream: invalid option Interval(%s): must be above 0", d))
	}
	return func(h *handler) { h.interval = d }
}

// AllowDelay lets a client choose its own interval with Turbine's delay parameter, in
// milliseconds. One below 100 is raised to that, and one that is no number is ignored.
func AllowDelay() Option { return func(h *handler) { h.allowDelay = true } }

// Handler returns a handler that streams a registry's figures until the client leaves or the
// server shuts down. The server's WriteTimeout does not end the stream.
//
// A frame is encoded once for all clients, and not at all while there are none. The handler
// has no authentication of its own: mount it where command names may be seen.
func Handler(reg Snapshotter, options ...Option) http.Handler {
	size := 0
	h := &handler{interval: DefaultInterval, hystrix: fanout.New(func() []byte {
		frame := hystrix.Append(make([]byte, 0, size+size/8), reg.Snapshot(), time.Now())
		size = len(frame)
		return frame
	}, reg.Changed)}
	for _, option := range options {
		option(h)
	}
	if reporter, ok := reg.(Reporter); ok {
		h.native = &nativeStream{from: reporter, interval: min(h.interval, DefaultInterval)}
	}
	return h
}

type handler struct {
	interval   time.Duration
	allowDelay bool
	hystrix    *fanout.Hub[[]byte]
	// native is nil unless what is served is a Reporter.
	native    *nativeStream
	shutdowns fanout.Shutdowns
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "this stream answers GET and HEAD", http.StatusMethodNotAllowed)
		return
	}
	if !canFlush(w) {
		http.Error(w, "cannot stream: a middleware hides the ResponseWriter's Flush method", http.StatusInternalServerError)
		return
	}
	header.Set("Content-Type", "text/event-stream;charset=UTF-8")
	header.Set("Cache-Control", "no-cache, no-store, max-age=0, must-revalidate")
	header.Set("Pragma", "no-cache")
	header.Set("X-Accel-Buffering", "no") // or nginx holds events back
	header.Add("Vary", native.RequestHeader)
	if r.Method == http.MethodHead {
		return
	}

	ctx, cancel := h.shutdowns.Context(r)
	defer cancel()
	out := &frameWriter{w: w, control: http.NewResponseController(w)}
	defer context.AfterFunc(ctx, out.setFinalDeadline)()
	defer out.setFinalDeadline()
	w.WriteHeader(http.StatusOK)
	if h.native != nil && r.Header.Get(native.RequestHeader) == native.Encoding {
		h.native.serve(ctx, r, out)
		return
	}
	interval := h.interval
	delay, err := strconv.ParseInt(r.URL.Query().Get("delay"), 10, 32)
	if err == nil && h.allowDelay {
		interval = time.Duration(max(100, delay)) * time.Millisecond
	}
	h.hystrix.Listen(ctx, interval, out.write)
}
