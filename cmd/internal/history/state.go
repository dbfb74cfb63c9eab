package history

import (
	"github.com/fusebox/fusebox/cmd/internal/history/span"
	"github.com/fusebox/fusebox/cmd/internal/history/store"
	"github.com/fusebox/fusebox/metrics"
)

// state is what recording must remember across a restart. Every entry of the journal has all of its
// exported fields, and those of the types under it.
type state struct {
	// Written is the second of the last write.
	Written int64
	// Sequence is the number of the last transition.
	Sequence int64
	Clusters map[string]*cluster
	// Downtime is the dashboard's own, until it is stored.
	Downtime span.Set
	Clock    trustedClock
	// ThinnedBefore has, by kind, the time before which the size cap has left no records.
	ThinnedBefore map[string]int64
	// ThinnedAt is when the cap last cost any, and CutAt when it last cost more than fine points.
	ThinnedAt, CutAt int64
	// Migrated is the ID of the last file of format 1 that was taken in.
	Migrated        string
	MigratedDamaged bool
	// That file has the seconds before Upgrade.From, and Upgrade lasted until it was taken in.
	Upgrade span.Span
}

// cluster follows which calls of one cluster have been counted, and which were missed.
type cluster struct {
	Origins  map[uint64]*origin
	Absences []*absence
	// Outages has the recent times in which some origin was not heard, and turned out to have been running.
	Outages span.Set
	// LevelsWritten is the second before which the levels of all its commands are in the journal.
	LevelsWritten int64
	// Live means that it was in the last sample.
	Live bool

	name   string
	key    store.Key
	ledger metrics.Ledger
	// through is the first second that is not complete yet, or 0 if it is not live.
	through int64
	// arrivals has the seconds of the deltas that came in each of the last few seconds, the newest first.
	arrivals [3]span.Set
	// surplusFor has for how many samples in a row a command has been open on more hosts than is known.
	surplusFor map[string]int
	// sampled has the recent seconds that had a sample with some host in it.
	sampled span.Set
	// unsampled has, for each second that had only deltas, how many hosts those covered.
	unsampled                      map[int64]int64
	unsampledVersion, unsampledAge int
}

// restore makes what a saved state leaves out.
func (s *state) restore() {
	if s.Clusters == nil {
		s.Clusters = map[string]*cluster{}
	}
	if s.ThinnedBefore == nil {
		s.ThinnedBefore = map[string]int64{}
	}
	for name, c := range s.Clusters {
		c.restore(name)
		if c.Live {
			c.noteLostLevels(s.Written)
		}
	}
}

func (s *state) ensureCluster(name string) *cluster {
	if s.Clusters[name] == nil {
		s.Clusters[name] = new(cluster)
		s.Clusters[name].restore(name)
		// Format 1 does not say which clusters were live, so any that appears soon after it may have been.
		if s.Upgrade.From > 0 && s.Written < s.Upgrade.To+pastBacklog {
			s.Clusters[name].noteDowntime(s.Upgrade)
		}
	}
	return s.Clusters[name]
}

func (c *cluster) restore(name string) {
	c.name, c.key, c.unsampled = name, keyOf(name), map[int64]int64{}
	if c.Origins == nil {
		c.Origins = map[uint64]*origin{}
	}
	c.loadLedger()
}

// The clock is doubted when it jumps ahead by more than clockJump, until it has been read in that many
// different minutes.
const (
	clockJump      = 5 * minute
	doubtedMinutes = 60
)

// trustedClock keeps a clock that is wrongly far ahead from making everything look too old to keep.
type trustedClock struct {
	Time int64
	// Doubted counts the minutes since the jump, of which LastMinute is the last.
	Doubted, LastMinute int64
}

func (c *trustedClock) advance(now int64) {
	c.Doubted += metrics.Flag(floor(now, minute) != c.LastMinute)
	c.LastMinute = floor(now, minute)
	if now-c.Time <= clockJump || c.Doubted >= doubtedMinutes {
		c.Time, c.Doubted = now, 0
	}
}

// age returns how old something is. What was recorded since the jump is judged by the new clock.
func (c *trustedClock) age(from, to, now int64) int64 {
	if from > c.Time+clockJump {
		return now - to
	}
	return min(now, c.Time) - to
}
