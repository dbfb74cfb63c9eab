package stream

import (
	"cmp"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// Feed is the latest state that one connection has reported, in either encoding and from
// any emitter. One goroutine reads into it while others look at it.
type Feed struct {
	instance string
	onChange func()
	limits   *Limits
	// epoch lets arrival times come from the monotonic clock alone, which is cheaper.
	epoch time.Time

	// The reading goroutine alone uses these.
	parser parser
	native nativeReader
	spare  metrics.Snapshot
	pushes pace

	mu sync.Mutex
	// One of the two is in use, according to what arrived last.
	isNative bool
	whole    metrics.Snapshot
	pieces   seriesTable
	status   Status
	heardAt  time.Duration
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
	Source          string
	Hosts           int64
	Via             map[string]int64
	Partial, Pushed bool
}

// NewFeed returns an empty feed. Its transitions carry the name instance. If onChange is
// not nil, the reading goroutine calls it when a circuit has opened or closed.
func NewFeed(instance string, onChange func(), limits *Limits) *Feed {
	if onChange == nil {
		onChange = func() {}
	}
	f := &Feed{instance: instance, onChange: onChange, limits: limits, epoch: time.Now(), heardAt: -1}
	f.parser.limits, f.native.limits, f.pieces.limits = limits, limits, limits
	return f
}

// Release gives back the feed's part of [Limits.Series], once nothing more will be read into it.
func (f *Feed) Release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = f.limits.reserve(&f.pieces.reserved, 0) // Giving back cannot fail.
}

// Take reads one frame that was pushed. Like Read, it is for one goroutine at a time.
func (f *Feed) Take(frame []byte) error {
	data, err := nativeData(frame, f.limits)
	err = cmp.Or(err, f.pushes.add(frame, f.limits))
	if err == nil {
		err = f.take(true, data)
	}
	if err != nil {
		f.skipped(err)
	}
	return err
}

// Read takes events from r until it ends, and returns nil if it ended cleanly. A broken
// event is counted and skipped. Passing a limit ends the reading.
func (f *Feed) Read(r io.Reader) error {
	if err := readEvents(r, f, f.limits); err != io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
		return err
	}
	return nil
}

// Status returns how the feed is faring.
func (f *Feed) Status() Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	status := f.status
	s := f.current()
	status.Series, status.Source, status.Hosts, status.Via, status.Partial, status.Pushed = len(s.Series), s.Origin, s.Hosts, s.Via, s.Partial, s.AlsoPushes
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
func (f *Feed) Series(key metrics.Key) (series metrics.Series, found bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	current := f.current()
	if f.isNative {
		if s := current.Find(key.Kind, key.Name); s != nil {
			return *s, true
		}
	} else if place, ok := f.pieces.places[key]; ok {
		return current.Series[place], true
	}
	return series, false
}

// Snapshot returns a copy of the latest state.
func (f *Feed) Snapshot() *metrics.Snapshot {
	f.mu.Lock()
	defer f.mu.Unlock()
	current := f.current()
	snapshot := metrics.Merge(current)
	snapshot.Origin = current.Origin
	return snapshot
}

func (f *Feed) current() *metrics.Snapshot {
	if f.isNative {
		return &f.whole
	}
	return f.pieces.current(f.epoch, time.Since(f.epoch))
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

func (f *Feed) take(native bool, data []byte) (err error) {
	var changed bool
	if native {
		changed, err = f.takeNative(data)
	} else {
		changed, err = f.takeHystrix(data)
	}
	if changed {
		f.onChange()
	}
	return err
}

func (f *Feed) takeNative(data []byte) (changed bool, err error) {
	arrived := time.Now()
	if err := f.native.read(data, arrived, &f.spare); err != nil {
		return false, err
	}
	for i := range f.spare.Transitions {
		if t := &f.spare.Transitions[i]; t.Instance == "" {
			t.Instance = f.instance
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.limits.reserve(&f.pieces.reserved, len(f.spare.Series)); err != nil {
		return false, err
	}
	f.whole, f.spare, f.isNative = f.spare, f.whole, true
	f.heardAt = arrived.Sub(f.epoch)
	f.status.Events++
	return !metrics.SameCircuits(&f.whole, &f.spare) || f.whole.Partial != f.spare.Partial, nil
}

var (
	errNoType = errors.New("an event without a type")
	errNoName = errors.New("an event without a name")
)

func (f *Feed) takeHystrix(data []byte) (changed bool, err error) {
	if err := f.parser.parse(data); err != nil {
		return false, err
	}
	e, now := &f.parser.event, time.Since(f.epoch)
	if e.text(typeText) == nil {
		return false, errNoType
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	changed, err = f.pieces.take(e, f.instance, f.epoch, now)
	if err != nil {
		return false, err
	}
	f.heardAt, f.isNative = now, false
	f.status.Events++
	return changed, nil
}
