package aggregate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fusebox/fusebox/metrics"
)

var (
	errCountedElsewhere = errors.New("counted once, by another turbine, which has the same service under another id")
	errLoop             = errors.New("left out, because its figures include this turbine's own: a turbine lists itself, or turbines list each other")
)

func (in *Instance) markDuplicate(reason error) {
	if in.Counted {
		in.Problem = reason
	}
	in.Counted, in.duplicate = false, true
}

// rankOf orders the ids under which one registry can come. A stream comes before a push.
func rankOf(id string, secondary bool) uint64 {
	return xxhash.Sum64String(id)>>1 | uint64(metrics.Flag(secondary))<<63
}

func (in *Instance) rank() uint64 { return rankOf(in.ID, in.Secondary) }

// skipDuplicateServices counts a registry once, under however many addresses it is followed or pushes.
func skipDuplicateServices(all []Instance, cluster string, remote *Remote, now time.Time) {
	hasRegistry := func(in *Instance) bool { return in.Origin != "" && !in.IsRollup }
	best, bestDown := make(map[string]*Instance, len(all)), map[string]*Instance{}
	for i := range all {
		in := &all[i]
		among := bestDown
		if in.State == Up {
			among = best
		}
		if hasRegistry(in) && (among[in.Origin] == nil || in.rank() < among[in.Origin].rank()) {
			among[in.Origin] = in
		}
	}
	for i := range all {
		in := &all[i]
		if !hasRegistry(in) {
			continue
		}
		first := best[in.Origin]
		in.claims = first == in
		yields, waits := remote.judge(claimOf(cluster, in.Origin), in.rank(), now.Sub(in.Since), in.Secondary || in.AlsoPushes)
		switch {
		// A stream that is down is missing even while its service pushes, so that it gets looked at.
		case first != nil && first != in && (in.State == Up || in.Secondary || !first.Secondary):
			in.markDuplicate(fmt.Errorf("counted once: it is the same service as %s", first.ID))
		case first == nil && bestDown[in.Origin] != in:
			in.duplicate = true // One host is missing, however many of its addresses are down.
		case yields:
			in.markDuplicate(errCountedElsewhere)
		case waits && in.Counted:
			in.State, in.Counted = Connecting, false
		}
	}
}

// skipDuplicateRollups leaves out the rollups that lead back to this one, and counts the best of
// several that are the same: the turbines of a shared fleet, or one turbine under two addresses.
func skipDuplicateRollups(all []Instance, ownOrigin string, now time.Time) {
	var rollups []*Instance
	for i := range all {
		in := &all[i]
		if !in.IsRollup {
			continue
		}
		if in.includes(ownOrigin) {
			in.State, in.Problem, in.Counted, in.ExpectedHosts = Down, errLoop, false, 0
		}
		rollups = append(rollups, in)
	}
	slices.SortStableFunc(rollups, func(a, b *Instance) int { return compareRollups(b, a, now) })
	var chosen []*Instance
	for _, in := range rollups {
		i := slices.IndexFunc(chosen, func(other *Instance) bool { return sameOrigin(other.Origin, in.Origin) })
		if i < 0 {
			chosen = append(chosen, in)
		} else {
			in.markDuplicate(fmt.Errorf("standing by: it has the same figures as %s", chosen[i].ID))
		}
	}
}

func (in *Instance) includes(origin string) bool {
	for other := range in.Via {
		if sameOrigin(other, origin) {
			return true
		}
	}
	return false
}

// sameOrigin allows for one that is not known in full: see [Remote.Origin].
func sameOrigin(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return a == b || (strings.HasSuffix(a, "/") && strings.HasPrefix(b, a))
}

// compareRollups is positive if a is the better of two copies of a rollup: one that is up, then one
// that was heard of late, then one that is whole, then the one with more hosts.
func compareRollups(a, b *Instance, now time.Time) int {
	const recently = 1500 * time.Millisecond
	prefer := func(a, b bool) int { return cmp.Compare(metrics.Flag(a), metrics.Flag(b)) }
	if !a.Counted || !b.Counted {
		return prefer(a.Counted, b.Counted)
	}
	return cmp.Or(
		prefer(now.Sub(a.LastHeard) < recently, now.Sub(b.LastHeard) < recently),
		prefer(!a.Partial, !b.Partial),
		cmp.Compare(a.Hosts, b.Hosts),
	)
}
