// Package guard runs an HTTP handler as a command, for the net/http and echo middleware.
package guard

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/fusebox/fusebox/breaker"
)

// StatusError is a response's status as the reason why a call failed.
type StatusError struct{ Code int }

func (e *StatusError) Error() string {
	return fmt.Sprintf("status %d %s", e.Code, http.StatusText(e.Code))
}

// StatusOutcome returns the error that makes a command count a status as it should.
func StatusOutcome(code int) error {
	switch {
	case code >= http.StatusInternalServerError:
		return &StatusError{code}
	case code >= http.StatusBadRequest:
		return breaker.BadRequest(&StatusError{code})
	}
	return nil
}

var errPanicked = errors.New("the handler panicked")

// Serve runs a handler, which returns the status that its framework will send if it has written
// nothing itself. If Serve returns an error, nothing has been written, and the caller should
// answer with the status.
func Serve(command *breaker.Command, w http.ResponseWriter, r *http.Request, handler func(http.ResponseWriter, *http.Request) int) (status int, err error) {
	ctx := r.Context()
	permit, err := command.Begin(ctx)
	if err != nil {
		return refuse(command, w.Header(), err), err
	}
	if !breaker.HasScope(ctx) {
		ctx = breaker.WithScope(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watched := &writer{ResponseWriter: w, permit: permit}
	if left, limited := permit.TimeLeft(); limited {
		watched.timer = time.AfterFunc(left, func() { cancel(context.DeadlineExceeded) })
		defer watched.timer.Stop()
	}
	defer func() { _ = permit.End(errPanicked) }()

	status = handler(watched, r.WithContext(ctx))
	if watched.status != 0 {
		_ = permit.End(StatusOutcome(watched.status))
		return 0, nil
	}
	outcome := StatusOutcome(status)
	if outcome == nil {
		outcome = r.Context().Err()
	}
	if err = permit.End(outcome); errors.Is(err, breaker.ErrTimeout) {
		return http.StatusGatewayTimeout, err
	}
	return 0, nil
}

func refuse(command *breaker.Command, header http.Header, err error) (status int) {
	if command.Err() != nil {
		return http.StatusInternalServerError
	}
	header.Set("Retry-After", strconv.Itoa(max(1, int(math.Ceil(command.RetryAfter().Seconds())))))
	if errors.Is(err, breaker.ErrRateLimited) {
		return http.StatusTooManyRequests
	}
	return http.StatusServiceUnavailable
}
