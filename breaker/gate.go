package breaker

import (
	"runtime"
	"sync/atomic"
	"unsafe"
)

// gate limits how many calls are inside at once, exactly.
//
// The plain way through takes the command's lock twice. For a busy command that lock would
// cost more than all the rest of a call, and would bounce between cores, so such a command
// gets lanes. A lane is one permit with a notepad: a call claims it with one atomic
// operation, and with a second both frees it and leaves a note of how it ended. Whoever
// next needs the figures collects the notes.
type gate struct {
	lanes atomic.Pointer[laneSet]
	// walkers is the calls inside without a lane. The command's lock guards it.
	walkers int64
}

const (
	maxLanes = 64
	// laneNotes makes a lane fill 512 bytes with its two counters, so that no two lanes
	// share a cache line.
	laneNotes = 124
	hintBits  = 6
)

type laneSet struct {
	// hints remembers which lane each goroutine had last, so that goroutines keep apart.
	hints [1 << hintBits]atomic.Pointer[lane]
	// all is guarded by the command's lock.
	all []*lane
}

// A lane holds a permit while it is open or busy.
type lane struct {
	// state is the two flags below, under the number of notes ever written.
	state     atomic.Uint64
	collected atomic.Uint64
	notes     [laneNotes]uint32
}

const (
	laneBusy = 1 << iota
	laneClosed
	oneNote
)

// hint picks a slot by the address of the goroutine's stack, the cheapest thing that tells
// goroutines apart. A clash or a moved stack costs speed and nothing else.
func (ls *laneSet) hint() *atomic.Pointer[lane] {
	var onStack byte
	address := uint64(uintptr(unsafe.Pointer(&onStack))) //nolint:gosec // Only hashed, never turned back into a pointer.
	return &ls.hints[(address>>11)*0x9E3779B97F4A7C15>>(64-hintBits)]
}

// tryLane is the way in without the lock. When it finds no lane, pass the hint to enter.
func (g *gate) tryLane() (*lane, *atomic.Pointer[lane]) {
	ls := g.lanes.Load()
	if ls == nil {
		return nil, nil
	}
	hint := ls.hint()
	if l := hint.Load(); l != nil && l.claim() {
		return l, nil
	}
	return nil, hint
}

// enter needs the command's lock. It returns how many calls are inside with this one, or 0
// if there is no room. The lane may be nil.
func (g *gate) enter(limit int64, hint *atomic.Pointer[lane]) (l *lane, inside int64) {
	if hint != nil {
		for _, l := range g.allLanes() {
			if l.claim() {
				hint.Store(l)
				return l, 1
			}
		}
	}
	inside = g.permitsHeld()
	if inside >= limit {
		// Calls come and go in open lanes while we count them. In closed ones they only go.
		g.closeLanes()
		if inside = g.permitsHeld(); inside >= limit {
			return nil, 0
		}
	}
	if hint != nil {
		if l = g.lanes.Load().openBusy(); l != nil {
			hint.Store(l)
			return l, inside + 1
		}
	}
	g.walkers++
	return nil, inside + 1
}

// leave is the way out with the command's lock held.
func (g *gate) leave(l *lane) {
	if l == nil {
		g.walkers--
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

func (g *gate) permitsHeld() int64 {
	held := g.walkers
	for _, l := range g.allLanes() {
		if l.state.Load()&(laneBusy|laneClosed) != laneClosed {
			held++
		}
	}
	return held
}

func (g *gate) active() int64 {
	active := g.walkers
	for _, l := range g.allLanes() {
		active += int64(l.state.Load() & laneBusy)
	}
	return active
}

// collect hands over the notes left since last time, with runs of equal ones counted.
// It needs the command's lock.
func (g *gate) collect(take func(note uint32, times int64)) {
	for _, l := range g.allLanes() {
		next, written := l.collected.Load(), l.state.Load()/oneNote
		if next == written {
			continue
		}
		for next < written {
			from := next % laneNotes
			notes := l.notes[from:min(from+written-next, laneNotes)]
			same := 1
			for same < len(notes) && notes[same] == notes[0] {
				same++
			}
			take(notes[0], int64(same))
			next += uint64(same)
		}
		l.collected.Store(written)
	}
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

func (l *lane) claim() bool {
	state := l.state.Load()
	return state&(laneBusy|laneClosed) == 0 && l.state.CompareAndSwap(state, state|laneBusy)
}

// leaveNote frees the lane with a note. If the notepad is full it does neither.
func (l *lane) leaveNote(note uint32) bool {
	written := l.state.Load() / oneNote
	if written-l.collected.Load() == laneNotes {
		return false
	}
	l.notes[written%laneNotes] = note
	l.state.Add(oneNote - laneBusy)
	return true
}
