package aggregate

import (
	"github.com/fusebox/fusebox/internal/slots"
	"github.com/fusebox/fusebox/metrics"
)

// Share is the rollups of the instances in some slots.
type Share struct {
	Slots    slots.Set
	Clusters map[string]*metrics.Snapshot
	// Pulled is the sources among them that are followed, and say that they also push.
	Pulled []string
	// Listing is a hash of all the targets that its maker knows of, in any slot.
	Listing uint64
}

// Division is an aggregator's place among several that share a fleet.
type Division struct {
	// Fleet is the same for all of them. One that ends in a slash is not known in full yet, and
	// equals any that it is the start of.
	Fleet string
	// Own is the slots to follow.
	Own slots.Set
	// Others is the latest shares of the rest.
	Others []*Share
	// Problem says why the view cannot be trusted to be whole, whatever the shares cover.
	Problem string
}

// division is a Division made safe to add up.
type division struct {
	Division
	shared  bool
	covered slots.Set
	pulled  map[string]bool
}

// newDivision leaves out any share that overlaps another, as during a handover. A merged share
// cannot be split, and a view with a hole is better than one that counts an instance twice.
func newDivision(d Division) *division {
	made := &division{Division: d, shared: true, covered: d.Own, pulled: map[string]bool{}}
	made.Others = nil
	for _, share := range d.Others {
		if share.Slots.Without(&made.covered) == share.Slots {
			made.Others, made.covered = append(made.Others, share), made.covered.With(&share.Slots)
		}
		for _, source := range share.Pulled {
			made.pulled[source] = true
		}
	}
	return made
}

func (d *division) partial() bool { return d.covered != slots.All || d.Problem != "" }
