package aggregate

import (
	"slices"

	"github.com/fusebox/fusebox/metrics"
)

// Divide makes the aggregator follow only its own slots, and take the rest from other shares.
// Call it again whenever either changes. Where shares overlap, the earlier one counts.
func (a *Aggregator) Divide(d Division) {
	next := newDivision(d)
	a.mu.Lock()
	defer a.mu.Unlock()
	last := a.division.Swap(next)
	if last.Own != next.Own {
		a.reconcile()
		a.ownChanged.Raise()
	} else {
		a.tidyClusters()
	}
	for name, cluster := range a.clusters {
		sameCircuits := func(a, b *Share) bool {
			x, y := a.Clusters[name], b.Clusters[name]
			return x == y || (x != nil && y != nil && metrics.SameCircuits(x, y))
		}
		if last.covered != next.covered || last.Problem != next.Problem || !slices.EqualFunc(last.Others, next.Others, sameCircuits) {
			cluster.changed.Raise()
		}
	}
}

// Share returns what the aggregator has itself, for the others.
func (a *Aggregator) Share() *Share {
	a.mu.RLock()
	defer a.mu.RUnlock()
	d := a.division.Load()
	share := &Share{Slots: d.Own, Clusters: map[string]*metrics.Snapshot{}, Listing: a.listing}
	for name, cluster := range a.clusters {
		// A cluster that only others have is left out, or none could ever go.
		if !cluster.isEmpty() {
			cluster.mu.Lock()
			own := *cluster.ownRollup(d)
			cluster.mu.Unlock()
			share.Clusters[name], share.Pulled = own.snapshot, append(share.Pulled, own.alsoPushing...)
		}
	}
	return share
}

// ShareChanged returns a channel that is closed when the share should be sent without waiting.
func (a *Aggregator) ShareChanged() <-chan struct{} { return a.ownChanged.Next() }

// Gap says why the rollups lack a part of a shared fleet, or is empty.
func (a *Aggregator) Gap() string {
	d := a.division.Load()
	if d.Problem == "" && d.partial() {
		return "a turbine's share of the fleet is missing, and is about to be taken over"
	}
	return d.Problem
}
