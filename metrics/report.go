package metrics

import "time"

// Position is a place in the sequence of one sender's deltas. The zero value is before all of them.
type Position struct {
	// Log tells the sequence from any other, such as that of the same service before a restart.
	Log uint64
	At  int64
}

// In returns the position's place in a sequence, or 0 if it belongs to another.
func (p Position) In(log uint64) int64 {
	if p.Log != log {
		return 0
	}
	return p.At
}

// Extent says how far a report is to reach.
type Extent bool

const (
	// UpToNow takes in every call so far.
	UpToNow Extent = false
	// WholeSeconds lets the calls of the second that is not over wait, which keeps that second in one delta.
	WholeSeconds Extent = true
)

// Report is how some instances stand at one position. The calls and transitions that led there are in
// the sender's deltas.
//
// A reader makes a series's rolling window by adding up the last [DefaultWindow] of deltas. So a report
// leaves [Series.Window] empty, unless the window has another length or came from another emitter.
// Then it is stated here, and its entries in deltas are marked [Entry.Stated].
type Report struct {
	Snapshot
	// Complete means that Series has all the series. Otherwise it has those that may have changed since
	// the position that was asked for, and none has gone.
	Complete bool
	// Ended means that the cluster no longer exists, and that only its last deltas are left.
	Ended    bool
	Position Position
	// These are by the sender's clock, as Through is. Started is when an instance began counting.
	Now, Started time.Time
}
