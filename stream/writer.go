package stream

import (
	"net/http"
	"sync"
	"time"
)

const (
	writeTimeout = 10 * time.Second
	// finalWriteTimeout is what a write gets once the stream is ending.
	finalWriteTimeout = 200 * time.Millisecond
	// goodbyeTimeout is longer, since it includes encoding the last calls, which nobody can ask for again.
	goodbyeTimeout = 2 * time.Second
)

// frameWriter gives each write a deadline of its own in place of the server's.
type frameWriter struct {
	w       http.ResponseWriter
	control *http.ResponseController

	// mu guards ending and the response's deadline, so that the final deadline is the last one set.
	// The handler sets it before returning, after which nothing touches the response.
	mu     sync.Mutex
	ending bool
}

func (f *frameWriter) write(frame []byte) error {
	f.setDeadline(time.Now().Add(writeTimeout))
	// HTTP/2 resets a stream at its deadline even when nothing is being written.
	defer f.setDeadline(time.Time{})
	if _, err := f.w.Write(frame); err != nil {
		return err
	}
	return f.control.Flush()
}

func (f *frameWriter) setDeadline(t time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.ending {
		// Behind a middleware that hides the method, the server's own timeout stands.
		_ = f.control.SetWriteDeadline(t)
	}
}

// setFinalDeadline cuts short a write to a client that has stopped reading.
func (f *frameWriter) setFinalDeadline() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.ending {
		f.ending = true
		_ = f.control.SetWriteDeadline(time.Now().Add(finalWriteTimeout))
	}
}

// renewFinalDeadline gives a last write its own time. Only the handler may call it.
func (f *frameWriter) renewFinalDeadline() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ending = true
	_ = f.control.SetWriteDeadline(time.Now().Add(goodbyeTimeout))
}

// canFlush looks where http.ResponseController does, without committing the response.
func canFlush(w http.ResponseWriter) bool {
	switch w := w.(type) {
	case http.Flusher, interface{ FlushError() error }:
		return true
	case interface{ Unwrap() http.ResponseWriter }:
		return canFlush(w.Unwrap())
	}
	return false
}
