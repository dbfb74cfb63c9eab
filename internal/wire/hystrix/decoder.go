// Package hystrix writes and reads the JSON events of Hystrix's streams, as Hystrix, Turbine and the
// other emitters in docs/formats.md send them.
package hystrix

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/fusebox/fusebox/internal/wire"
	"github.com/fusebox/fusebox/metrics"
)

// seriesLife is how long a series outlives its last event. The slowest emitter, Envoy,
// repeats each one every 5 s.
const seriesLife = 10 * time.Second

// Decoder puts a snapshot together from one connection's events, which bring one series each.
//
// Reading an event has two steps, so that a caller need hold no lock for the slow one: Parse touches
// nothing that the other methods read. Times are durations since the decoder's epoch, which a
// caller can take from the monotonic clock alone.
type Decoder struct {
	instance string
	epoch    time.Time
	limits   *wire.Limits
	reserved *wire.Reservation
	parser   parser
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

// NewDecoder returns a decoder whose transitions carry the name instance.
func NewDecoder(instance string, epoch time.Time, limits *wire.Limits, reserved *wire.Reservation) *Decoder {
	return &Decoder{instance: instance, epoch: epoch, limits: limits, reserved: reserved, parser: parser{limits: limits}}
}

var errNoType = errors.New("an event without a type")

// Parse reads an event's JSON, which must stay unchanged until [Decoder.Apply] has returned.
func (d *Decoder) Parse(data []byte) error {
	if err := d.parser.parse(data); err != nil {
		return err
	}
	if d.parser.event.text(typeText) == nil {
		return errNoType
	}
	return nil
}

// Apply puts the event that was parsed last into the snapshot, and reports whether it opened or
// closed a circuit.
func (d *Decoder) Apply(now time.Duration) (changed bool, err error) {
	e := &d.parser.event
	kind, known := e.kind()
	if !known {
		d.emitter.skipsUnchanged = d.emitter.skipsUnchanged || string(e.text(typeText)) == "meta"
		return false, nil
	}
	name := wire.ValidText(e.text(nameText))
	if len(name) == 0 {
		return false, wire.ErrNoName
	}
	if err := cmp.Or(d.limits.CheckName(name), d.limits.CheckName(e.text(groupText)), d.limits.CheckName(e.text(poolText))); err != nil {
		return false, err
	}
	if err := d.emitter.normalize(e, kind); err != nil {
		return false, err
	}
	d.sweep(now)
	place, isNew := d.place(kind, name)
	if held := len(d.snapshot.Series); held != d.reserved.Len() {
		if err := cmp.Or(d.limits.CheckSeries(held), d.reserved.Resize(held)); err != nil {
			return false, err
		}
	}
	d.seenAt[place] = now
	series := &d.snapshot.Series[place]
	wasOpen := series.Levels.OpenHosts
	e.fill(series)
	if series.Levels.Hosts == 0 {
		d.sweepAt = now
	}
	changed = series.Levels.OpenHosts != wasOpen
	// Of a circuit that was open when we first saw it, nobody can say since when.
	if changed && !isNew {
		d.addTransition(series, wasOpen, d.epoch.Add(now))
	}
	return changed, nil
}

func (d *Decoder) addTransition(series *metrics.Series, wasOpen int64, at time.Time) {
	open := series.Levels.OpenHosts
	if open == 0 {
		series.OpenSince = time.Time{}
	} else if wasOpen == 0 {
		series.OpenSince = at
	}
	d.seq = metrics.NextSeq(d.seq, at)
	transition := metrics.Transition{Instance: d.instance, Seq: d.seq, Command: series.Name, Open: open > wasOpen, At: at}
	d.snapshot.Transitions = metrics.RecentTransitions(append(d.snapshot.Transitions, transition), at)
}

// Find returns a series of the snapshot, or nil.
func (d *Decoder) Find(key metrics.Key, now time.Duration) *metrics.Series {
	d.sweep(now)
	place, found := d.places[key]
	if !found {
		return nil
	}
	return &d.snapshot.Series[place]
}

func (d *Decoder) place(kind metrics.Kind, name []byte) (place int, isNew bool) {
	all := d.snapshot.Series
	place = d.next
	if place >= len(all) {
		place = 0
	}
	if place >= len(all) || all[place].Kind != kind || all[place].Name != string(name) {
		var found bool
		place, found = d.places[metrics.Key{Kind: kind, Name: string(name)}]
		if !found {
			place, isNew = len(all), true
			d.add(metrics.Key{Kind: kind, Name: string(name)})
		}
	}
	d.next = place + 1
	return place, isNew
}

func (d *Decoder) add(key metrics.Key) {
	if d.places == nil {
		d.places = map[metrics.Key]int{}
	}
	d.places[key] = len(d.snapshot.Series)
	// append grows a large slice by a quarter, which would leave four times its size as garbage.
	if all := d.snapshot.Series; len(all) == cap(all) && len(all) > 256 {
		d.snapshot.Series = slices.Grow(all, len(all))
	}
	d.snapshot.Series = append(d.snapshot.Series, metrics.Series{Key: key})
	d.seenAt = append(d.seenAt, 0)
}

// sweep drops the series that are gone, about once a second.
func (d *Decoder) sweep(now time.Duration) {
	if now < d.sweepAt {
		return
	}
	d.sweepAt = now + time.Second
	all, kept := d.snapshot.Series, 0
	for i := range all {
		if all[i].Levels.Hosts == 0 || (now-d.seenAt[i] > seriesLife && !d.emitter.skipsUnchanged) {
			delete(d.places, all[i].Key)
			continue
		}
		if kept != i {
			all[kept], d.seenAt[kept], d.places[all[i].Key] = all[i], d.seenAt[i], kept
		}
		kept++
	}
	clear(all[kept:])
	d.snapshot.Series, d.seenAt = all[:kept], d.seenAt[:kept]
}

// Snapshot returns the latest state, which the next Apply changes. Its series are not sorted.
func (d *Decoder) Snapshot(now time.Duration) *metrics.Snapshot {
	d.sweep(now)
	s := &d.snapshot
	s.Hosts = 1
	for i := range s.Series {
		s.Hosts = max(s.Hosts, s.Series[i].Levels.Hosts)
	}
	s.Transitions = metrics.RecentTransitions(s.Transitions, d.epoch.Add(now))
	return s
}
