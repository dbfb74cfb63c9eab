package aggregate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

var (
	errAlsoFollowed = errors.New("counted once, through the stream that is also followed")
	errLoop         = errors.New("left out, because its figures include this turbine's own: a turbine lists itself, or turbines list each other")
)

func (in *Instance) markDuplicate(reason error) {
	if in.Counted {
		in.Problem = reason
	}
	in.Counted, in.duplicate = false, true
}

// skipDuplicateServices counts once a service that both is followed and pushes.
func skipDuplicateServices(all []Instance, remote *Remote, now time.Time) {
	primary := map[string]bool{}
	for i := range all {
		in := &all[i]
		in.primary = in.State == Up && in.Origin != "" && !in.Secondary && !in.IsRollup
		if in.primary {
			primary[in.Origin] = true
		}
	}
	for i := range all {
		in := &all[i]
		mayHaveDuplicate := in.Secondary || in.AlsoPushes
		switch {
		case in.Secondary && (primary[in.Origin] || remote.hasPrimary(in.Origin)):
			in.markDuplicate(errAlsoFollowed)
		case remote != nil && in.Counted && mayHaveDuplicate && now.Sub(in.Since) < remote.PrimaryDelay:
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
