package adapter

import (
	"context"
	"time"
)

// StreamContext is a permit's context that shows only the caller's deadline. A stream's timeout is
// lifted once it is open, so it must not be passed on to the server or set on a socket.
type StreamContext struct {
	context.Context
	Caller context.Context
}

// Deadline returns the caller's.
func (c *StreamContext) Deadline() (time.Time, bool) { return c.Caller.Deadline() }

// LongStreamAge is the age after which the circuit ignores a stream that breaks. Proxies and
// deployments end such streams all the time, and that says nothing about opening a new one.
const LongStreamAge = 10 * time.Second
