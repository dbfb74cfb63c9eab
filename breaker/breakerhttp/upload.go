package breakerhttp

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/fusebox/fusebox/breaker"
)

const (
	// A body of up to smallBodyBytes is not wrapped, so that net/http can still send it with the
	// headers.
	smallBodyBytes = 64 << 10
	// Socket buffers take in megabytes at once and then drain where we cannot see it. So every
	// bytesPerTimeout bytes written extend the deadline by one more timeout, up to maxExtraTimeouts.
	bytesPerTimeout  = 32 << 10
	maxExtraTimeouts = 4
)

// uploadProgress extends a call's timeout while its request's body is being sent.
type uploadProgress struct {
	permit *breaker.Permit
	// roundTripEnded is whether the base transport has returned. readerFailed is whether the caller's
	// own body gave an error, which is not the dependency's fault.
	roundTripEnded, readerFailed atomic.Bool
}

func (u *uploadProgress) watch(request *http.Request, permit *breaker.Permit) {
	getBody := request.GetBody
	if !hasBody(request) {
		return
	}
	u.permit = permit
	if getBody != nil && request.ContentLength > 0 && request.ContentLength <= smallBodyBytes {
		if request.ContentLength >= bytesPerTimeout {
			u.extend(request.ContentLength)
		}
		return
	}
	request.Body = &uploadBody{ReadCloser: request.Body, progress: u}
	if getBody == nil {
		return
	}
	request.GetBody = func() (io.ReadCloser, error) {
		body, err := getBody()
		if err != nil {
			return nil, err
		}
		return &uploadBody{ReadCloser: body, progress: u}, nil
	}
}

func (u *uploadProgress) extend(sent int64) {
	u.permit.ExtendTimeout(float64(1 + min(maxExtraTimeouts, sent/bytesPerTimeout)))
}

type uploadBody struct {
	io.ReadCloser
	progress *uploadProgress
	sent     int64
	closed   atomic.Bool
}

func (b *uploadBody) Read(p []byte) (int, error) {
	u := b.progress
	if !u.roundTripEnded.Load() {
		u.permit.Pause()
	}
	n, err := b.ReadCloser.Read(p)
	b.sent += int64(n)
	if err != nil && !errors.Is(err, io.EOF) && !b.closed.Load() {
		u.readerFailed.Store(true)
	}
	if !u.roundTripEnded.Load() {
		u.permit.Resume()
		u.extend(b.sent)
	}
	return n, err
}

// Close notes that the transport has closed the body, as it does when the connection fails. A read
// error after that is not the caller's fault.
func (b *uploadBody) Close() error {
	b.closed.Store(true)
	return b.ReadCloser.Close()
}
