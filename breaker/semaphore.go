package breaker

import (
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"
)

// gate limits how many calls are inside at once, exactly.
//
// The plain way through takes the command's lock twice. For a busy command that lock would
// cost more than all the rest of a call, and would bounce between cores, so such a command
// gets lanes. A lane is one place with a buffer: a call claims it with one atomic
// operation, and with a second both frees it and leaves a sample of how it ended. Whoever
// next needs the figures flushes the samples.
type gate struct {
	lanes atomic.Pointer[laneSet]
	// lockedCalls is the calls inside without a lane. The command's lock guards it.
	lockedCalls int64
}

const (
	maxLanes = 64
	// laneSamples is a power of two, which makes its ring cheap to index.
	laneSamples = 128
	hintBits    = 6
)

type laneSet struct {
	// hints remembers which lane each goroutine had last, so that goroutines keep apart.
	hints [1 << hintBits]atomic.Pointer[lane]
	// all is guarded by the command's lock.
	all []*lane
}

// A lane holds a place while it is open or busy.
type lane struct {
	// state is, from its lowest bits: two flags; a count, which wraps, of the short circuits
	// that have claimed the lane; and the number of samples ever written.
	state atomic.Uint64
	// flushed is the same two numbers as of the last flush.
	flushed atomic.Uint64
	samples [laneSamples]sample
}

type sample struct {
	end    time.Duration
	micros uint32
}

const (
	laneBusy = 1 << iota
	laneClosed
	oneShortCircuit
	// The count need only exceed laneSamples, since a claim ends in a sample or a flush.
	oneSample        = oneShortCircuit << 10
	shortCircuitBits = oneSample - oneShortCircuit
)

// goroutineHint returns hintBits bits of a hash of the address of the goroutine's stack, the
// cheapest thing that tells goroutines apart. A clash or a moved stack costs speed and nothing else.
func goroutineHint() uint64 {
	var onStack byte
	address := uint64(uintptr(unsafe.Pointer(&onStack))) //nolint:gosec // Only hashed, never turned back into a pointer.
	return (address >> 11) * 0x9E3779B97F4A7C15 >> (64 - hintBits)
}

// tryLane is the way in without the lock. When it finds no lane, pass the hint to enter.
// The claim also adds count, which is 0 or oneShortCircuit, and so saves an atomic operation.
func (g *gate) tryLane(count uint64) (*lane, *atomic.Pointer[lane]) {
	ls := g.lanes.Load()
	if ls == nil {
		return nil, nil
	}
	hint := &ls.hints[goroutineHint()]
	if l := hint.Load(); l != nil && l.claim(count) {
		return l, nil
	}
	return nil, hint
}

// enter needs the command's lock. It returns how many calls are inside with this one, or 0
// if there is no room. The lane may be nil.
func (g *gate) enter(limit int64, hint *atomic.Pointer[lane]) (l *lane, inside int64) {
	if hint != nil {
		for _, l := range g.allLanes() {
			if l.claim(0) {
				hint.Store(l)
				return l, 1
			}
		}
	}
	inside = g.placesHeld()
	if inside >= limit {
		// Calls come and go in open lanes while we count them. In closed ones they only go.
		g.closeLanes()
		inside = g.placesHeld()
		if inside >= limit {
			return nil, 0
		}
	}
	if hint != nil {
		l = g.lanes.Load().openBusy()
		if l != nil {
			hint.Store(l)
			return l, inside + 1
		}
	}
	g.lockedCalls++
	return nil, inside + 1
}

// leave is the way out with no sample. Without a lane it needs the command's lock.
func (g *gate) leave(l *lane) {
	if l == nil {
		g.lockedCalls--
	} else {
		l.state.Add(^uint64(laneBusy - 1))
	}
}

func (g *gate) enableLanes() {
	if g.lanes.Load() == nil {
		g.lanes.Store(new(laneSet))
	}
}

func (g *gate) allLanes() []*lane {
	if ls := g.lanes.Load(); ls != nil {
		return ls.all
	}
	return nil
}

func (g *gate) closeLanes() {
	for _, l := range g.allLanes() {
		l.state.Or(laneClosed)
	}
}

func (g *gate) placesHeld() int64 {
	held := g.lockedCalls
	for _, l := range g.allLanes() {
		if l.state.Load()&(laneBusy|laneClosed) != laneClosed {
			held++
		}
	}
	return held
}

func (g *gate) active() int64 {
	active := g.lockedCalls
	for _, l := range g.allLanes() {
		active += int64(l.state.Load() & laneBusy)
	}
	return active
}

// flush hands over the samples left since last time: of each run that took equally long, the
// last and their number. It needs the command's lock.
func (g *gate) flush(take func(last sample, times int64)) {
	for _, l := range g.allLanes() {
		flushed := l.flushed.Load()
		next, written := flushed/oneSample, l.state.Load()/oneSample
		if next == written {
			continue
		}
		for next < written {
			from := next % laneSamples
			samples := l.samples[from:min(from+written-next, laneSamples)]
			same := 1
			for same < len(samples) && samples[same].micros == samples[0].micros {
				same++
			}
			take(samples[same-1], int64(same))
			next += uint64(same)
		}
		l.flushed.Store(written*oneSample | flushed&shortCircuitBits)
	}
}

// flushShortCircuits returns how many have claimed a lane since last time. It needs the command's lock.
func (g *gate) flushShortCircuits() (times int64) {
	for _, l := range g.allLanes() {
		flushed, claimed := l.flushed.Load(), l.state.Load()&shortCircuitBits
		times += int64((claimed - flushed&shortCircuitBits) & shortCircuitBits / oneShortCircuit)
		l.flushed.Store(flushed&^shortCircuitBits | claimed)
	}
	return times
}

// openBusy opens a lane that is already claimed, or returns nil if there are enough.
func (ls *laneSet) openBusy() *lane {
	for _, l := range ls.all {
		if state := l.state.Load(); state&(laneBusy|laneClosed) == laneClosed {
			l.state.Store(state&^laneClosed | laneBusy)
			return l
		}
	}
	// More lanes than cores would hold only calls that are blocked, which gain nothing.
	if len(ls.all) >= min(maxLanes, 2*runtime.NumCPU()) {
		return nil
	}
	l := new(lane)
	l.state.Store(laneBusy)
	ls.all = append(ls.all, l)
	return l
}

func (l *lane) claim(count uint64) bool {
	state := l.state.Load()
	return state&(laneBusy|laneClosed) == 0 && l.state.CompareAndSwap(state, state&^shortCircuitBits|(state+count)&shortCircuitBits|laneBusy)
}

// leaveWith frees the lane and leaves a sample. If the buffer is full it does neither.
func (l *lane) leaveWith(s sample) bool {
	written := l.state.Load() / oneSample
	if written-l.flushed.Load()/oneSample == laneSamples {
		return false
	}
	l.samples[written%laneSamples] = s
	l.state.Add(oneSample - laneBusy)
	return true
}
