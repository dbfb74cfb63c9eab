// Package notify tells any number of readers that something has changed.
package notify

import "sync/atomic"

// Signal lets those who take snapshots hear of a change, such as a circuit that has opened, without
// waiting for their next turn. It costs nothing while nobody asks. Its zero value is
// ready, and it is safe for concurrent use.
type Signal struct {
	next atomic.Pointer[chan struct{}]
}

// Next returns a channel that the next Raise closes. Ask for it before taking a snapshot,
// and no change can fall between the two.
func (s *Signal) Next() <-chan struct{} {
	for {
		if next := s.next.Load(); next != nil {
			return *next
		}
		s.next.CompareAndSwap(nil, new(make(chan struct{})))
	}
}

// Raise closes the channel that Next has been returning.
func (s *Signal) Raise() {
	if next := s.next.Swap(nil); next != nil {
		close(*next)
	}
}
