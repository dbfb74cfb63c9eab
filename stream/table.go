package stream

import (
	"cmp"
	"slices"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// seriesLife is how long a series outlives its last event. The slowest emitter, Envoy,
// repeats each one every 5 s.
const seriesLife = 10 * time.Second

// seriesTable assembles a snapshot from Hystrix's events, which bring one series each.
// Times are counted from the feed's epoch.
type seriesTable struct {
	limits *Limits
	// reserved is the feed's part of the limit on all series.
	reserved int
	emitter  emitter
	// The series are in the order of their first events, and are changed in place.
	snapshot metrics.Snapshot
	seenAt   []time.Duration
	places   map[metrics.Key]int
	// next is where the next event probably belongs, as emitters keep their order.
	next    int
	sweepAt time.Duration
	seq     int64
}

// take reports whether the event opened or closed a circuit.
func (t *seriesTable) take(e *event, instance string, epoch time.Time, now time.Duration) (changed bool, err error) {
	kind, known := e.kind()
	if !known {
		t.emitter.skipsUnchanged = t.emitter.skipsUnchanged || string(e.text(typeText)) == "meta"
		return false, nil
	}
	name := validText(e.text(nameText))
	if len(name) == 0 {
		return false, errNoName
	}
	if err := cmp.Or(t.limits.CheckName(name), t.limits.CheckName(e.text(groupText)), t.limits.CheckName(e.text(poolText))); err != nil {
		return false, err
	}
	if err := t.emitter.normalize(e, kind); err != nil {
		return false, err
	}
	t.sweep(now)
	place, isNew := t.place(kind, name)
	if held := len(t.snapshot.Series); held != t.reserved {
		if err := cmp.Or(t.limits.checkSeries(held), t.limits.reserve(&t.reserved, held)); err != nil {
			return false, err
		}
	}
	t.seenAt[place] = now
	series := &t.snapshot.Series[place]
	wasOpen := series.Levels.OpenHosts
	e.fill(series)
	if series.Levels.Hosts == 0 {
		t.sweepAt = now
	}

	open := series.Levels.OpenHosts
	// Of a circuit that was open when we first saw it, nobody can say since when.
	if open != wasOpen && !isNew {
		at := epoch.Add(now)
		if open == 0 {
			series.OpenSince = time.Time{}
		} else if wasOpen == 0 {
			series.OpenSince = at
		}
		t.seq = metrics.NextSeq(t.seq, at)
		t.snapshot.Transitions = metrics.RecentTransitions(append(t.snapshot.Transitions, metrics.Transition{
			Instance: instance, Seq: t.seq, Command: series.Name, Open: open > wasOpen, At: at,
		}), at)
	}
	return open != wasOpen, nil
}

func (t *seriesTable) place(kind metrics.Kind, name []byte) (place int, isNew bool) {
	all := t.snapshot.Series
	place = t.next
	if place >= len(all) {
		place = 0
	}
	if place >= len(all) || all[place].Kind != kind || all[place].Name != string(name) {
		var found bool
		place, found = t.places[metrics.Key{Kind: kind, Name: string(name)}]
		if !found {
			place, isNew = len(all), true
			t.add(metrics.Key{Kind: kind, Name: string(name)})
		}
	}
	t.next = place + 1
	return place, isNew
}

func (t *seriesTable) add(key metrics.Key) {
	if t.places == nil {
		t.places = map[metrics.Key]int{}
	}
	t.places[key] = len(t.snapshot.Series)
	// append grows a large slice by a quarter, which would leave four times its size as garbage.
	if all := t.snapshot.Series; len(all) == cap(all) && len(all) > 256 {
		t.snapshot.Series = slices.Grow(all, len(all))
	}
	t.snapshot.Series = append(t.snapshot.Series, metrics.Series{Key: key})
	t.seenAt = append(t.seenAt, 0)
}

// sweep drops the series that are gone, about once a second.
func (t *seriesTable) sweep(now time.Duration) {
	if now < t.sweepAt {
		return
	}
	t.sweepAt = now + time.Second
	all, kept := t.snapshot.Series, 0
	for i := range all {
		if all[i].Levels.Hosts == 0 || (now-t.seenAt[i] > seriesLife && !t.emitter.skipsUnchanged) {
			delete(t.places, all[i].Key)
			continue
		}
		if kept != i {
			all[kept], t.seenAt[kept], t.places[all[i].Key] = all[i], t.seenAt[i], kept
		}
		kept++
	}
	clear(all[kept:])
	t.snapshot.Series, t.seenAt = all[:kept], t.seenAt[:kept]
}

func (t *seriesTable) current(epoch time.Time, now time.Duration) *metrics.Snapshot {
	t.sweep(now)
	s := &t.snapshot
	s.Hosts = 1
	for i := range s.Series {
		s.Hosts = max(s.Hosts, s.Series[i].Levels.Hosts)
	}
	s.Transitions = metrics.RecentTransitions(s.Transitions, epoch.Add(now))
	return s
}
