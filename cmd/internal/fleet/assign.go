package fleet

import (
	"github.com/cespare/xxhash/v2"

	"github.com/fusebox/fusebox/cmd/internal/discovery"
	"github.com/fusebox/fusebox/internal/slots"
)

// assign returns a member's slots by rendezvous hashing, under which one that joins or leaves
// moves only its own.
func assign(self string, members []string) (own slots.Set) {
	for slot := range slots.Count {
		var winner string
		var highest uint64
		for _, member := range members {
			weight := xxhash.Sum64(append([]byte(member), byte(slot), byte(slot>>8)))
			if weight >= highest {
				winner, highest = member, weight
			}
		}
		if winner == self {
			own.Add(slot)
		}
	}
	return own
}

// inSlots is the ids that hash to some slots.
type inSlots struct{ set slots.Set }

func (s inSlots) Has(id string) bool { return s.set.Has(slots.Of(id)) }

// targetList is all the fleet's targets, whoever follows them.
type targetList struct {
	all discovery.List
	// slots has the slot of each target, by cluster.
	slots map[string][]int
	// hash lets members notice that their lists differ.
	hash uint64
}

func newTargetList(all discovery.List) *targetList {
	l := &targetList{all: all, slots: map[string][]int{}}
	for cluster, targets := range all {
		for id := range targets {
			l.slots[cluster] = append(l.slots[cluster], slots.Of(id))
			l.hash += xxhash.Sum64String(cluster + "=" + id)
		}
	}
	return l
}

// within returns the targets in some slots.
func (l *targetList) within(set *slots.Set) discovery.List {
	kept := discovery.List{}
	for cluster, targets := range l.all {
		kept[cluster] = map[string]discovery.Target{}
		for id, target := range targets {
			if set.Has(slots.Of(id)) {
				kept[cluster][id] = target
			}
		}
	}
	return kept
}

// countOutside returns how many of a cluster's targets are in none of some slots.
func (l *targetList) countOutside(cluster string, set *slots.Set) (n int64) {
	if *set == slots.All {
		return 0
	}
	for _, slot := range l.slots[cluster] {
		if !set.Has(slot) {
			n++
		}
	}
	return n
}
