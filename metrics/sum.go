package metrics

import (
	"slices"
	"sync"
)

// Sum is one series's calls in some deltas.
type Sum struct {
	Key
	Figures
	// Estimated means that some of the counts were worked out from rolling windows.
	Estimated bool
	// Hosts has a command's figures by instance, in no order. Of a merged delta it has only the hosts that
	// did worst, and UnlistedErring is how many more erred, added up over the deltas.
	Hosts          []HostFigures
	UnlistedErring int64
}

// SumDeltas adds up the entries that include accepts, or all of them if it is nil. The result is ordered
// as a snapshot's series are.
func SumDeltas(deltas []*Delta, include func(Key, *Entry) bool) []Sum {
	a := newDeltaAdder(deltas)
	defer a.release()
	groups := a.group(func(key Key, e *Entry) (groupKey, bool) { return groupKey{Key: key}, include == nil || include(key, e) })
	slices.SortFunc(groups, func(a, b *entryGroup) int { return a.Compare(b.Key) })
	sums := make([]Sum, len(groups))
	for i, g := range groups {
		hosts, more := a.add(g)
		sums[i] = Sum{Key: g.Key, Figures: a.sum.TakeFigures(), Estimated: g.estimated, Hosts: make([]HostFigures, len(hosts)), UnlistedErring: more}
		for j := range hosts {
			sums[i].Hosts[j] = hosts[j].HostFigures
		}
	}
	return sums
}

// MergeDeltas returns one delta with all that some deltas of one second have. The covers of an instance
// are joined if they come one after the other.
func MergeDeltas(deltas []*Delta) *Delta {
	if len(deltas) == 1 {
		return deltas[0]
	}
	a := newDeltaAdder(deltas)
	defer a.release()
	merged := &Delta{Second: deltas[0].Second, Covers: slices.Clone(a.covers)}
	for i, d := range deltas {
		for _, t := range d.Transitions {
			t.Cover = a.places[i][t.Cover]
			merged.Transitions = append(merged.Transitions, t)
		}
	}
	var builder DeltaBuilder
	for _, g := range a.group(func(key Key, e *Entry) (groupKey, bool) { return groupKey{key, e.Stated}, true }) {
		hosts, more := a.add(g)
		e := Entry{Stated: g.stated, Estimated: g.estimated, Tally: a.sum.TakeTally()}
		if len(merged.Covers) > 1 && len(hosts) > 0 {
			e.Hosts = packHosts(hosts, more)
		}
		builder.Add(g.Key, e)
	}
	return builder.Finish(merged)
}

// deltaAdder adds up the entries of some deltas, one series at a time, so that it needs only one
// table of buckets however many series there are.
type deltaAdder struct {
	deltas []*Delta
	// covers has those of all the deltas, and places the place in it of each delta's.
	covers []Cover
	places [][]int
	// firstOfInstance has, for each of covers, the first with the same instance.
	firstOfInstance []int

	// entries has those of all groups in one list.
	entries []groupedEntry

	sum   TallySum
	hosts []coveredHost
	// hostAt has, for each of covers, its place in hosts plus one.
	hostAt []int

	// allPlaces holds places, and firstByInstance is for working out firstOfInstance.
	allPlaces       []int
	firstByInstance map[string]int
}

// adders are used again, since what one holds for a large fleet would be most of a turbine's garbage.
var adders = sync.Pool{New: func() any { return &deltaAdder{firstByInstance: map[string]int{}} }}

func newDeltaAdder(deltas []*Delta) *deltaAdder {
	total := 0
	for _, d := range deltas {
		total += len(d.Covers)
	}
	a := adders.Get().(*deltaAdder)
	a.deltas, a.covers, a.allPlaces = deltas, slices.Grow(a.covers, total), slices.Grow(a.allPlaces, total)
	for _, d := range deltas {
		for _, c := range d.Covers {
			if !a.extendLastCover(c) {
				place, known := a.firstByInstance[c.Instance]
				if !known {
					place, a.firstByInstance[c.Instance] = len(a.covers), len(a.covers)
				}
				a.covers, a.firstOfInstance = append(a.covers, c), append(a.firstOfInstance, place)
			}
			a.allPlaces = append(a.allPlaces, len(a.covers)-1)
		}
		a.places = append(a.places, a.allPlaces[len(a.allPlaces)-len(d.Covers):])
	}
	a.hostAt = append(a.hostAt, make([]int, len(a.covers))...)
	return a
}

func (a *deltaAdder) release() {
	clear(a.firstByInstance)
	*a = deltaAdder{
		covers: emptied(a.covers), places: emptied(a.places), firstOfInstance: a.firstOfInstance[:0], entries: emptied(a.entries),
		hosts: emptied(a.hosts), hostAt: a.hostAt[:0], allPlaces: a.allPlaces[:0], firstByInstance: a.firstByInstance,
	}
	adders.Put(a)
}

// emptied lets go of all that a slice's elements point to.
func emptied[T any](list []T) []T {
	clear(list)
	return list[:0]
}

func (a *deltaAdder) extendLastCover(c Cover) bool {
	if len(a.covers) == 0 {
		return false
	}
	last := &a.covers[len(a.covers)-1]
	follows := last.Origin == c.Origin && last.Instance == c.Instance && last.To == c.From && c.From%MicrosPerSecond != 0
	if follows {
		last.To, last.Last = c.To, c.Last
	}
	return follows
}

type groupKey struct {
	Key
	stated bool
}

// entryGroup is the entries that are to be added up.
type entryGroup struct {
	groupKey
	estimated bool
	// first and last are places in the adder's entries.
	first, last int
	// follower is the group of the entry that last came after one of this group.
	follower *entryGroup
}

type groupedEntry struct {
	// next is the place of the group's next entry, or 0.
	delta, next int32
	tally       Tally
	hosts       string
}

func (a *deltaAdder) group(keyOf func(Key, *Entry) (groupKey, bool)) (groups []*entryGroup) {
	a.entries = append(a.entries, groupedEntry{})
	byKey, entries := map[groupKey]*entryGroup{}, a.entries
	// One variable for all, since it escapes through keyOf.
	var e Entry
	previous := new(entryGroup)
	for i, d := range a.deltas {
		for key, entry := range d.All {
			e = entry
			k, wanted := keyOf(key, &e)
			if !wanted {
				continue
			}
			// Instances mostly list their series in the same order, which spares a lookup.
			g := previous.follower
			if g == nil || g.groupKey != k {
				g = byKey[k]
			}
			if g == nil {
				g = &entryGroup{groupKey: k, first: len(entries)}
				byKey[k], groups = g, append(groups, g)
			} else {
				entries[g.last].next = int32(len(entries))
			}
			previous.follower, previous = g, g
			g.estimated, g.last = g.estimated || e.Estimated, len(entries)
			entries = append(entries, groupedEntry{int32(i), 0, e.Tally, e.Hosts})
		}
	}
	a.entries = entries
	return groups
}

// add adds a group to a.sum. The hosts that it returns are good until the next call.
func (a *deltaAdder) add(g *entryGroup) (hosts []coveredHost, unlistedErring int64) {
	for i := range a.hosts {
		a.hostAt[a.hosts[i].cover] = 0
	}
	a.hosts = emptied(a.hosts)
	for at := g.first; at != 0; at = int(a.entries[at].next) {
		e := &a.entries[at]
		whole, places := a.sum.add(e.tally), a.places[e.delta]
		switch {
		case g.Kind != Command:
		case len(places) == 1:
			a.addHost(places[0], &whole)
		case e.hosts != "":
			more, _ := readHosts(e.hosts, len(places), func(h coveredHost) { a.addHost(places[h.cover], &h.HostFigures) })
			unlistedErring += more
		}
	}
	return a.hosts, unlistedErring
}

func (a *deltaAdder) addHost(cover int, figures *HostFigures) {
	cover = a.firstOfInstance[cover]
	if a.hostAt[cover] == 0 {
		a.hosts = append(a.hosts, coveredHost{HostFigures{Instance: a.covers[cover].Instance}, cover})
		a.hostAt[cover] = len(a.hosts)
	}
	a.hosts[a.hostAt[cover]-1].Add(figures)
}
