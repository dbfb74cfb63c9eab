package stream

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/fusebox/fusebox/internal/fanout"
	"github.com/fusebox/fusebox/internal/wait"
	"github.com/fusebox/fusebox/internal/wire/native"
	"github.com/fusebox/fusebox/metrics"
)

// While its server shuts down, a stream waits up to drainTime for running calls, so that they are counted too.
const drainTime, drainStep = 500 * time.Millisecond, 50 * time.Millisecond

// nativeStream serves one stream of frames to all the clients that ask for the native encoding.
type nativeStream struct {
	from     Reporter
	interval time.Duration

	// mu guards what follows. The stream and its hub exist only while there are clients.
	mu      sync.Mutex
	clients int
	stream  *native.Stream
	hub     *fanout.Hub[native.Frame]
}

func (n *nativeStream) join() (*native.Stream, *fanout.Hub[native.Frame]) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.clients++
	if n.clients == 1 {
		n.stream = native.NewStream(n.from)
		n.hub = fanout.New(n.stream.Next, n.from.Changed)
	}
	return n.stream, n.hub
}

func (n *nativeStream) leave() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.clients--
	if n.clients == 0 {
		n.stream, n.hub = nil, nil
	}
}

// serve sends frames until ctx ends. The request's context outlives ctx if that is because the server is
// shutting down.
func (n *nativeStream) serve(ctx context.Context, r *http.Request, out *frameWriter) {
	has, backlog := native.ParsePosition(r.Header.Get(native.SinceHeader)), r.Header.Get(native.BacklogHeader)
	before, err := strconv.ParseInt(backlog, 10, 64)
	if err == nil {
		_ = native.SendOlder(n.from, has, before, out.write) // The client asks again if it is cut off.
		return
	}
	stream, hub := n.join()
	defer n.leave()
	var number int64
	hub.Listen(ctx, n.interval, func(frame native.Frame) error {
		switch {
		case frame.Number <= number:
			return nil
		case frame.Number == number+1 && number > 0:
			err = out.write(frame.Events)
		case number == 0 && backlog == native.LaterIfLarge:
			frame, err = stream.CatchUpRecent(has, out.write)
		default:
			frame, err = stream.CatchUp(has, out.write)
		}
		number, has = frame.Number, frame.Position
		return err
	})
	if err != nil {
		return
	}
	for range drainTime / drainStep {
		if r.Context().Err() != nil || !native.HasActiveCalls(n.from.Report(has, metrics.WholeSeconds)) || !wait.For(r.Context(), drainStep) {
			break
		}
	}
	out.renewFinalDeadline()
	_ = native.Goodbye(n.from, has, out.write) // The client may have left.
}
