package breakerhttp

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/internal/adapter"
	"github.com/fusebox/fusebox/breaker/internal/clock"
)

// streamTypes holds prefixes of the media types whose bodies may rightly be silent for long, or end
// at any time.
var streamTypes = []string{
	"text/event-stream", "application/x-ndjson", "application/stream+json", "multipart/x-mixed-replace",
	"application/grpc", "application/connect+",
}

// isStream reports whether a response is a stream. That includes a watch of the Kubernetes API,
// which has the media type of plain JSON.
func isStream(response *http.Response) bool {
	if response.ContentLength >= 0 {
		return false
	}
	mediaType := strings.ToLower(response.Header.Get("Content-Type"))
	return slices.ContainsFunc(streamTypes, func(start string) bool { return strings.HasPrefix(mediaType, start) }) ||
		(response.Request != nil && watchQuery.MatchString(response.Request.URL.RawQuery))
}

var watchQuery = regexp.MustCompile(`(^|&)watch=([Tt]rue|1)(&|$)`)

// responseBody wraps a response's body, and ends the call when the body is finished, fails, stalls
// or is left unread.
type responseBody struct {
	body   io.ReadCloser
	permit *breaker.Permit
	// streamSince is zero unless the body is a stream.
	streamSince time.Time

	// mu protects the fields below, which the reader shares with the timer that runs check.
	mu sync.Mutex
	// nextCheck is set while the body is in use.
	nextCheck    *clock.Timer
	reading      bool
	readingSince time.Duration
	// readSinceCheck is whether a read has returned since the last check.
	readSinceCheck bool
	// idle is whether a check found that nobody was reading. Checks then stop until the next read.
	idle     bool
	finished bool
	closed   bool
	stallErr error
}

// wrap returns the body for the caller.
func (b *responseBody) wrap(response *http.Response, permit *breaker.Permit) io.ReadCloser {
	b.body = cmp.Or[io.ReadCloser](response.Body, http.NoBody)
	b.permit = permit
	// After a switch of protocols, such as to WebSocket, the body is the connection, and needs no context.
	if b.body == http.NoBody || response.StatusCode == http.StatusSwitchingProtocols {
		b.finish(nil)
		return b.body
	}
	if isStream(response) {
		b.streamSince = time.Now()
	}
	return b
}

// startChecking is called once the caller has the body.
func (b *responseBody) startChecking() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.finished {
		b.checkAfter(b.checkInterval())
	}
}

// checkAfter schedules the next check. The caller holds b.mu, and no other check is scheduled.
func (b *responseBody) checkAfter(d time.Duration) {
	b.nextCheck = bodyClock.AfterFunc(bodyClock.Now(), d, (*bodyCheck)(b))
}

var bodyClock = clock.New()

// bodyCheck is a responseBody as the handler of its timer. It is a type of its own so that user code
// cannot find a Fire method on the body.
type bodyCheck responseBody

func (c *bodyCheck) Fire() { (*responseBody)(c).check() }

func (b *responseBody) checkInterval() time.Duration {
	return min(time.Second, cmp.Or(b.permit.BodyTimeout(), time.Second))
}

func (b *responseBody) Read(p []byte) (int, error) {
	b.beginRead()
	if b.streamSince.IsZero() {
		b.permit.Resume()
	}
	n, err := b.body.Read(p)
	err = b.endRead(err)
	switch {
	case err == nil:
		b.permit.Pause()
	case errors.Is(err, io.EOF):
		b.permit.Pause()
		b.finish(nil)
	default:
		if !b.streamSince.IsZero() && time.Since(b.streamSince) >= adapter.LongStreamAge {
			b.permit.ExemptFromCircuit()
		}
		b.finish(err)
	}
	return n, err
}

func (b *responseBody) beginRead() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reading = true
	b.readingSince = bodyClock.Now()
	if b.idle && !b.finished {
		b.idle = false
		b.checkAfter(b.checkInterval())
	}
}

// endRead returns the error for the caller.
func (b *responseBody) endRead(err error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reading = false
	b.readSinceCheck = true
	if err != nil && b.stallErr != nil {
		return b.stallErr
	}
	return err
}

// check runs periodically while the body is in use. It fails a read that has stalled. If nobody is
// reading the body, it counts the call as a success, which would otherwise never be counted.
func (b *responseBody) check() {
	b.mu.Lock()
	limit := b.permit.BodyTimeout()
	waited := b.readWait()
	flowing := b.readSinceCheck
	b.readSinceCheck = false
	switch {
	case b.finished:
	case limit > 0 && waited >= limit:
		b.stallErr = &stallError{limit}
	case !b.reading && !flowing:
		b.idle = true
	case !b.streamSince.IsZero():
		// It is being read and cannot stall, so there is nothing more to check.
	case limit > 0:
		b.checkAfter(min(b.checkInterval(), limit-waited))
	default:
		b.checkAfter(b.checkInterval())
	}
	stallErr := b.stallErr
	idle := b.idle
	interval := b.checkInterval()
	b.mu.Unlock()

	switch {
	case stallErr != nil:
		b.finish(stallErr)
		_ = b.body.Close()
	case idle:
		_ = b.permit.End(nil)
	case (flowing || !b.streamSince.IsZero()) && waited < interval/2:
		b.permit.Confirm() // The body is arriving, so if this is a probe, it passes.
	}
}

// readWait returns how long the current read has been waiting. It is 0 between reads, and for a
// stream, which cannot stall. The caller holds b.mu.
func (b *responseBody) readWait() time.Duration {
	if !b.reading || !b.streamSince.IsZero() {
		return 0
	}
	return bodyClock.Now() - b.readingSince
}

func (b *responseBody) finish(outcome error) {
	b.mu.Lock()
	b.stopChecking()
	b.mu.Unlock()
	_ = b.permit.End(outcome)
	b.permit.Close()
}

// stopChecking marks the body as finished. The caller holds b.mu.
func (b *responseBody) stopChecking() {
	b.nextCheck.Stop()
	b.nextCheck = nil
	b.finished = true
}

// Close counts a success, unless it is how the caller gives up on a read that has stalled.
func (b *responseBody) Close() error {
	b.mu.Lock()
	waited := b.readWait()
	finished := b.finished
	b.closed = true
	b.stopChecking()
	b.mu.Unlock()
	if finished {
		return b.body.Close()
	}
	// A tenth of the default BodyTimeout is half the Timeout, which is also when a cancellation counts
	// as a hang.
	var outcome error
	limit := b.permit.BodyTimeout()
	if limit > 0 && waited >= limit/10 {
		outcome = &stallError{waited}
	}
	_ = b.permit.End(outcome)
	// The context ends last, since net/http may still want to drain the body and keep the connection.
	defer b.permit.Close()
	return b.body.Close()
}

func (b *responseBody) isClosed() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.closed
}

type stallError struct{ waited time.Duration }

func (e *stallError) Error() string {
	return fmt.Sprintf("%s: no more of the response's body came for %s", breaker.ErrTimeout, e.waited)
}

func (e *stallError) Unwrap() error   { return breaker.ErrTimeout }
func (e *stallError) Timeout() bool   { return true }
func (e *stallError) Temporary() bool { return true }
