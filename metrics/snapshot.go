package metrics

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// MaxTransitions is how many of the newest transitions a snapshot holds.
const MaxTransitions = 2048

// MaxVia is how many rollups a snapshot may name in its Via.
const MaxVia = 4096

// TransitionLife is how long a transition stays in snapshots.
const TransitionLife = time.Minute

// Snapshot is the state of some instances over their rolling windows.
type Snapshot struct {
	// Origin identifies the registry or the rollup that made the snapshot. Merging leaves it empty.
	Origin string
	// Hosts is how many instances the snapshot covers.
	Hosts int64
	// MissingHosts is how many more it should cover, which are not reporting.
	MissingHosts int64
	// Partial means that a whole part of the fleet is missing, such as one turbine's share.
	Partial bool
	// Via has the Origin of each rollup that feeds this one, its own included, and how many tiers
	// away it is. It is how a loop is found, and is empty for an instance.
	Via map[string]int64
	// AlsoPushes means that the instance pushes its snapshots, so they may arrive by two ways.
	// Merging leaves it unset.
	AlsoPushes bool
	// Series is ordered by kind, then name.
	Series []Series
	// Transitions is ordered oldest first.
	Transitions []Transition
}

// Transition is a circuit that opened or closed on one instance. A half-open circuit
// counts as open, so a failed probe makes no transition.
type Transition struct {
	// Instance is empty in an instance's own snapshot; whoever follows it fills it in.
	Instance string
	// Seq rises with each transition of an instance, which tells a repeat from a new one.
	Seq     int64
	Command string
	Open    bool
	// At is on the clock of the process that holds the snapshot.
	At time.Time
}

// Of returns the series of one kind.
func (s *Snapshot) Of(kind Kind) []Series {
	start := func(kind Kind) int {
		i, _ := slices.BinarySearchFunc(s.Series, kind, func(s Series, k Kind) int { return cmp.Compare(s.Kind, k) })
		return i
	}
	return s.Series[start(kind):start(kind+1)]
}

// Find returns a series, or nil.
func (s *Snapshot) Find(kind Kind, name string) *Series {
	series := s.Of(kind)
	i, ok := slices.BinarySearchFunc(series, name, func(s Series, name string) int { return strings.Compare(s.Name, name) })
	if !ok {
		return nil
	}
	return &series[i]
}

// SameCircuits reports whether two snapshots have the same circuits open, on as many hosts.
func SameCircuits(a, b *Snapshot) bool { return slices.Equal(a.openCircuits(), b.openCircuits()) }

type openCircuit struct {
	command string
	hosts   int64
}

func (s *Snapshot) openCircuits() (open []openCircuit) {
	for i := range s.Series {
		if series := &s.Series[i]; series.Levels.OpenHosts > 0 {
			open = append(open, openCircuit{series.Name, series.Levels.OpenHosts})
		}
	}
	return open
}

// NextSeq returns the Seq of a transition. Taking it from the clock keeps it from repeating
// after a restart.
func NextSeq(last int64, at time.Time) int64 { return max(last+1, at.UnixMicro()) }

// RecentTransitions returns the tail of an oldest-first list that belongs in a snapshot
// taken at now.
func RecentTransitions(all []Transition, now time.Time) []Transition {
	all = all[max(0, len(all)-MaxTransitions):]
	for len(all) > 0 && now.Sub(all[0].At) > TransitionLife {
		all = all[1:]
	}
	return all
}

func compareTransitions(a, b Transition) int {
	return cmp.Or(a.At.Compare(b.At), strings.Compare(a.Instance, b.Instance), cmp.Compare(a.Seq, b.Seq),
		strings.Compare(a.Command, b.Command), cmp.Compare(Flag(a.Open), Flag(b.Open)))
}
