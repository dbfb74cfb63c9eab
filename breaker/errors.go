package breaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// The reasons for which a command itself ends a call. Match them with [errors.Is].
var (
	// ErrOpen means that the circuit is open and the function did not run.
	ErrOpen = errors.New("circuit open")
	// ErrTimeout means that the function did not return within the command's timeout.
	ErrTimeout = errors.New("timed out")
	// ErrRejected means that too many calls were running, so the function did not run. It
	// also stands beside the cause when too many fallbacks were running.
	ErrRejected = errors.New("too many calls at once")
	// ErrRateLimited means that the call was over the [RateLimit], so the function did not run.
	ErrRateLimited = errors.New("over the rate limit")
)

// These add the command's name to a sentinel. They are the command under another type so
// that refusing a call allocates nothing.
type (
	openError     Command
	timeoutError  Command
	rejectedError Command
	limitedError  Command
)

func (e *openError) Error() string     { return e.name + ": " + ErrOpen.Error() }
func (e *openError) Unwrap() error     { return ErrOpen }
func (e *timeoutError) Error() string  { return e.name + ": " + ErrTimeout.Error() }
func (e *timeoutError) Unwrap() error  { return ErrTimeout }
func (e *rejectedError) Error() string { return e.name + ": " + ErrRejected.Error() }
func (e *rejectedError) Unwrap() error { return ErrRejected }
func (e *limitedError) Error() string  { return e.name + ": " + ErrRateLimited.Error() }
func (e *limitedError) Unwrap() error  { return ErrRateLimited }

// BadRequest marks an error as the caller's fault, such as a record that does not exist.
// When a function returns it, wrapped or not, the call does not count toward opening the
// circuit and the fallback does not run. The message is unchanged, and nil stays nil.
func BadRequest(err error) error {
	if err == nil {
		return nil
	}
	return &badRequestError{err}
}

// IsBadRequest reports whether [BadRequest] marked err or an error that it wraps.
func IsBadRequest(err error) bool {
	_, marked := errors.AsType[*badRequestError](err)
	return marked
}

type badRequestError struct{ error }

func (e *badRequestError) Unwrap() error { return e.error }

// cancellation returns the error of a call whose caller gave up. It always matches
// ctx.Err(), whatever the function made of that.
func cancellation(ctx context.Context, functionErr error) error {
	// Without an error yet, the context is at its deadline: see callerGaveUp.
	return because(cmp.Or(ctx.Err(), context.DeadlineExceeded), functionErr)
}

// because returns an error that matches both a reason and its detail, which may be nil.
func because(reason, detail error) error {
	switch {
	case detail == nil:
		return reason
	case errors.Is(detail, reason):
		return detail
	}
	return fmt.Errorf("%w: %w", reason, detail)
}

func fallbackFailed(cause, fallbackErr error) error {
	if errors.Is(fallbackErr, cause) {
		return fallbackErr
	}
	return fmt.Errorf("%w; fallback: %w", cause, fallbackErr)
}

func fallbackRejected(cause error) error {
	return fmt.Errorf("%w; fallback: %w", cause, ErrRejected)
}
