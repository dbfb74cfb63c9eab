package native

import "time"

const (
	// clockTolerance is more than half a second, so that a shift does not keep changing back and forth.
	clockTolerance = 750 * time.Millisecond
	// Events must be late for lateFor, and by the same time to within lateJitter, before that is put down to
	// the sender's clock. Those that wait for a busy reader are later and later, and then less and less so.
	lateFor    = 5 * time.Second
	lateJitter = 100 * time.Millisecond
	// longestDelay is how late a first event that nobody asked for may be, and still have waited on its way or
	// for a reader that stalled. Clocks are seldom wrong by so little, and one that is shows it within lateFor.
	longestDelay = 15 * time.Second
)

// senderClock relates a sender's clock to ours by a whole number of seconds, so that its seconds stay
// whole, and two readers place them alike.
type senderClock struct {
	// askedAt is when the reader asked for the stream. It is zero if it did not ask.
	askedAt time.Time
	known   bool
	// shift is what to add to the sender's times, in microseconds.
	shift int64
	// lateSince is when events began to be late by about lateBy.
	lateSince time.Time
	lateBy    int64
}

// observe takes the time of an event. isRegular means that it is no part of catching up.
func (c *senderClock) observe(sent int64, arrived time.Time, isRegular bool) {
	late, tolerance := arrived.UnixMicro()-sent-c.shift, clockTolerance.Microseconds()
	switch {
	case !c.known && late > 0 && !c.askedAt.IsZero():
		// The event was sent after it was asked for, so that much of its lateness may be the network's.
		c.move(max(0, late-arrived.Sub(c.askedAt).Microseconds()))
	case !c.known && late > tolerance && late <= longestDelay.Microseconds():
		c.known, c.lateSince, c.lateBy = true, arrived, late
	case !c.known || late <= tolerance:
		// No delay makes an event early.
		c.move(late)
	case c.lateSince.IsZero() || max(late-c.lateBy, c.lateBy-late) > lateJitter.Microseconds():
		c.lateSince, c.lateBy = arrived, late
	case arrived.Sub(c.lateSince) >= lateFor && isRegular:
		c.move(late)
	}
}

func (c *senderClock) move(late int64) {
	const second = int64(time.Second / time.Microsecond)
	c.known, c.lateSince = true, time.Time{}
	if late > clockTolerance.Microseconds() {
		c.shift += (late + second/2) / second * second
	} else if late < -clockTolerance.Microseconds() {
		c.shift += (late - second/2) / second * second
	}
}

// local returns one of the sender's times by our clock.
func (c *senderClock) local(sent int64) time.Time {
	if sent == 0 {
		return time.Time{}
	}
	return time.UnixMicro(sent + c.shift)
}
