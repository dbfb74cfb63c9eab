package aggregate

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fusebox/fusebox/stream"
)

// noteDelay is how long a shared fleet waits before it counts an instance that pushes, which is
// time for the turbine that also follows it, if any, to tell the one that takes its pushes.
const noteDelay = 1500 * time.Millisecond

var errLoop = errors.New("left out, because its figures include this turbine's own: a turbine lists itself, or turbines list each other")

// standing is an instance's state at one moment, and whether it counts toward the rollup.
type standing struct {
	in      *instance
	feed    *stream.Feed
	state   State
	problem error
	// read is about the current connection, and earlier about all those before.
	read, earlier stream.Status
	since         time.Time
	// lastHosts is for how many hosts the instance spoke when it was last heard.
	lastHosts int64
	counted   bool
	// stoodInFor means that nothing is missing without it, since another brings the same figures.
	stoodInFor bool
}

// source identifies the cluster's rollup, whichever turbine of a fleet serves it.
func (c *Cluster) source(d *division) string {
	return strconv.FormatUint(xxhash.Sum64String(c.name), 16) + "@" + d.Fleet
}

func sameRollup(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return a == b || (strings.HasSuffix(a, "/") && strings.HasPrefix(b, a))
}

// census decides who counts, so that nobody does twice. It needs c.mu.
func (c *Cluster) census(d *division, now time.Time) []standing {
	all := make([]standing, 0, len(c.instances))
	var rollups []*standing
	pulled := map[string]bool{}
	for _, in := range c.inOrder() {
		if !d.Own.Has(in.slot) {
			continue
		}
		all = append(all, in.standing(now))
		s := &all[len(all)-1]
		switch {
		case len(s.read.Via) > 0 || len(s.earlier.Via) > 0:
			rollups = append(rollups, s)
		case s.state == Up && s.read.Source != "" && !in.pushes:
			pulled[s.read.Source] = true
		}
	}
	for i := range all {
		s := &all[i]
		switch {
		case s.in.pushes && (pulled[s.read.Source] || d.pulled[s.read.Source]):
			s.standDown(errors.New("counted once, through the stream that is also followed"))
		case d.shared && s.counted && (s.in.pushes || s.read.Pushed) && now.Sub(s.since) < noteDelay:
			s.state, s.counted = Connecting, false
		}
	}
	chooseRollups(rollups, c.source(d))
	return all
}

func (s *standing) standDown(reason error) {
	if s.counted {
		s.problem = reason
	}
	s.counted, s.stoodInFor = false, true
}

// chooseRollups leaves out those that lead back here, and counts one of several that are the
// same: the turbines of a shared fleet, or one turbine under two addresses.
func chooseRollups(rollups []*standing, own string) {
	for _, s := range rollups {
		for source := range s.read.Via {
			if sameRollup(source, own) {
				s.state, s.problem, s.counted, s.lastHosts = Down, errLoop, false, 0
			}
		}
	}
	slices.SortStableFunc(rollups, func(a, b *standing) int { return int(b.merit() - a.merit()) })
	var chosen []*standing
	for _, s := range rollups {
		if i := slices.IndexFunc(chosen, func(other *standing) bool { return sameRollup(other.source(), s.source()) }); i >= 0 {
			s.standDown(fmt.Errorf("standing by: it has the same figures as %s", chosen[i].in.id))
		} else {
			chosen = append(chosen, s)
		}
	}
}

func (s *standing) source() string {
	if len(s.read.Via) > 0 {
		return s.read.Source
	}
	return s.earlier.Source
}

// merit ranks rollups of one fleet: a live one first, then a whole one, then the one that sees most.
func (s *standing) merit() int64 {
	const lively = 1500 * time.Millisecond
	if !s.counted {
		return -1
	}
	merit := s.read.Hosts
	if !s.read.Partial {
		merit += 1 << 28
	}
	if time.Since(s.read.LastHeard) < lively {
		merit += 1 << 29
	}
	return merit
}
