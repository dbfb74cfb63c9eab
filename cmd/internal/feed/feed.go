// Package feed reads one connection's server-sent events, in either encoding and from any emitter,
// and keeps the latest snapshot that they make.
package feed

import (
	"cmp"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/fusebox/fusebox/internal/wire"
	"github.com/fusebox/fusebox/internal/wire/hystrix"
	"github.com/fusebox/fusebox/internal/wire/native"
	"github.com/fusebox/fusebox/metrics"
)

// Feed is the latest state that one connection has reported. One goroutine reads into it while
// others look at it.
type Feed struct {
	instance string
	onChange func()
	limits   *wire.Limits
	// epoch lets arrival times come from the monotonic clock alone, which is cheaper.
	epoch time.Time

	// The reading goroutine alone uses these. A native event is decoded into spare, so that a broken
	// one leaves the last good one in place.
	native    *native.Decoder
	spare     metrics.Snapshot
	frameRate wire.EventRate

	// mu guards what follows, except that f.hystrix.Parse needs no lock.
	mu sync.Mutex
	// The state is in lastNative or in hystrix, according to what arrived last.
	isNative   bool
	lastNative metrics.Snapshot
	hystrix    *hystrix.Decoder
	reserved   *wire.Reservation
	status     Status
	// heardAt is negative until something has arrived.
	heardAt time.Duration
}

// Status is how a [Feed] is faring.
type Status struct {
	// LastHeard is when an event or a ping last arrived. It is zero before the first.
	LastHeard time.Time
	// Events counts those that were read, and Broken those that were skipped.
	Events, Broken int64
	// LastBroken says what was wrong with the last one skipped.
	LastBroken error
	// Series is how many commands, pools and collapsers the feed holds.
	Series int
	// These are the latest snapshot's.
	Origin              string
	Hosts               int64
	Via                 map[string]int64
	Partial, AlsoPushes bool
}

// New returns an empty feed. Its transitions carry the name instance. The reading goroutine calls
// onChange when a circuit has opened or closed.
func New(instance string, onChange func(), limits *wire.Limits) *Feed {
	epoch, reserved := time.Now(), limits.NewReservation()
	return &Feed{
		instance: instance, onChange: onChange, limits: limits, epoch: epoch, reserved: reserved, heardAt: -1, frameRate: limits.NewEventRate(),
		native: native.NewDecoder(limits), hystrix: hystrix.NewDecoder(instance, epoch, limits, reserved),
	}
}

// Release gives back the feed's part of the limit on all series, once nothing more will be read into it.
func (f *Feed) Release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = f.reserved.Resize(0) // Shrinking cannot fail.
}

// ReadFrame reads one native event that came by itself, as a pushed one does.
func (f *Feed) ReadFrame(frame []byte) error {
	data, err := native.EventData(frame, f.limits)
	err = cmp.Or(err, f.frameRate.Add(frame))
	if err == nil {
		err = f.take(true, data)
	}
	if err != nil {
		f.skipped(err)
	}
	return err
}

// ReadStream takes events from r until it ends, and returns nil if it ended cleanly. A broken
// event is counted and skipped. Passing a limit ends the reading.
func (f *Feed) ReadStream(r io.Reader) error {
	if err := readEvents(r, f, f.limits); err != io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
		return err
	}
	return nil
}

// Status returns how the feed is faring.
func (f *Feed) Status() Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	status, s := f.status, f.current()
	status.Series, status.Hosts, status.Partial = len(s.Series), s.Hosts, s.Partial
	status.Origin, status.Via, status.AlsoPushes = s.Origin, s.Via, s.AlsoPushes
	if f.heardAt >= 0 {
		status.LastHeard = f.epoch.Add(f.heardAt)
	}
	return status
}

// AddTo merges the latest state into m.
func (f *Feed) AddTo(m *metrics.Merger) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m.AddInstance(f.instance, f.current())
}

// Series returns a copy of one series, if the feed has it.
func (f *Feed) Series(key metrics.Key) (metrics.Series, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var series *metrics.Series
	if f.isNative {
		series = f.lastNative.Find(key.Kind, key.Name)
	} else {
		series = f.hystrix.Find(key, time.Since(f.epoch))
	}
	if series == nil {
		return metrics.Series{}, false
	}
	return *series, true
}

func (f *Feed) current() *metrics.Snapshot {
	if f.isNative {
		return &f.lastNative
	}
	return f.hystrix.Snapshot(time.Since(f.epoch))
}

func (f *Feed) heard() {
	now := time.Since(f.epoch)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.heardAt = now
}

func (f *Feed) skipped(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.status.Broken++
	f.status.LastBroken = err
}

func (f *Feed) take(isNative bool, data []byte) (err error) {
	var changed bool
	if isNative {
		changed, err = f.takeNative(data)
	} else {
		changed, err = f.takeHystrix(data)
	}
	if changed {
		f.onChange()
	}
	if _, passedLimit := errors.AsType[*wire.LimitError](err); err == nil || passedLimit {
		return err
	}
	// Only the text is kept, or the EOF of JSON that is cut short would pass for that of a connection.
	return errors.New(err.Error())
}

func (f *Feed) takeNative(data []byte) (changed bool, err error) {
	arrived := time.Now()
	if err := f.native.Decode(data, arrived, &f.spare); err != nil {
		return false, err
	}
	for i := range f.spare.Transitions {
		if t := &f.spare.Transitions[i]; t.Instance == "" {
			t.Instance = f.instance
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.reserved.Resize(len(f.spare.Series)); err != nil {
		return false, err
	}
	f.lastNative, f.spare = f.spare, f.lastNative
	f.isNative = true
	f.heardAt = arrived.Sub(f.epoch)
	f.status.Events++
	return !metrics.SameCircuits(&f.lastNative, &f.spare) || f.lastNative.Partial != f.spare.Partial, nil
}

func (f *Feed) takeHystrix(data []byte) (changed bool, err error) {
	if err := f.hystrix.Parse(data); err != nil {
		return false, err
	}
	now := time.Since(f.epoch)
	f.mu.Lock()
	defer f.mu.Unlock()
	changed, err = f.hystrix.Apply(now)
	if err != nil {
		return false, err
	}
	f.heardAt, f.isNative = now, false
	f.status.Events++
	return changed, nil
}
