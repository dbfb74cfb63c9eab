package guard

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"

	"github.com/fusebox/fusebox/breaker"
)

// writer notes a response's status. The timeout is for starting a response, so that a long
// download is not cut short. A handler that streams ends its call there and then, or each open
// stream would hold a place and a probe would never finish.
type writer struct {
	http.ResponseWriter
	permit *breaker.Permit
	// context ends at the timeout, or when the client leaves.
	context context.Context
	body    requestBody
	status  int
}

func (w *writer) start(status int) {
	if w.status != 0 {
		return
	}
	w.status = status
	// From here on the pace is the client's, unless it has been kept waiting for too long already.
	if w.context.Err() == nil {
		w.body.responding.Store(true)
		w.permit.LiftTimeout()
		w.permit.Pause()
	}
}

// outcome returns the error that makes the route count a status as it should.
func (w *writer) outcome(status int) error {
	class := StatusClass(w.permit, status)
	switch {
	case class == breaker.AsSuccess:
		return nil
	case class == breaker.AsFailure && w.body.broken.Load():
		class = breaker.AsIgnored
	}
	return (&StatusError{status}).Outcome(class)
}

func (w *writer) startStreaming() {
	w.start(http.StatusOK)
	_ = w.permit.End(w.outcome(w.status))
}

func (w *writer) WriteHeader(status int) {
	// Other 1xx statuses come before the real one.
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.start(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *writer) Write(p []byte) (int, error) {
	w.start(http.StatusOK)
	return w.ResponseWriter.Write(p)
}

// ReadFrom keeps sendfile working.
func (w *writer) ReadFrom(r io.Reader) (int64, error) {
	w.start(http.StatusOK)
	return io.Copy(w.ResponseWriter, r)
}

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) FlushError() error {
	w.startStreaming()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	connection, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.startStreaming()
	}
	return connection, buffered, err
}

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
