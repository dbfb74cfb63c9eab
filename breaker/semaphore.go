package breaker

import (
	"math"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

// fastPathThreshold is how many calls within one bucket earn a gate its lanes. Below that rate
// the lock is cheap and the memory is better saved.
const fastPathThreshold = 256

// semaphore limits how many calls are inside at once, exactly.
//
// The plain way through takes the command's lock twice. For a busy command that lock would
// cost more than all the rest of a call, and would bounce between cores, so such a command
// gets lanes. A lane is one place with a buffer: a call claims it with one atomic
// operation, and with a second both frees it and leaves a sample of how it ended. Whoever
// next needs the figures flushes the samples.
type semaphore struct {
	slots atomic.Pointer[slotSet]
	// lockedCalls is the calls inside without a lane. The command's lock guards it.
	lockedCalls int64
}

const (
	maxSlots = 64
	// samplesPerSlot is a power of two, which makes its ring cheap to index.
	samplesPerSlot = 128
	hintBits       = 6
)

type slotSet struct {
	// hints remembers which lane each goroutine had last, so that goroutines keep apart.
	hints [1 << hintBits]atomic.Pointer[fastSlot]
	// all is guarded by the command's lock.
	all []*fastSlot
}

// A lane holds a place while it is open or busy.
type fastSlot struct {
	// state is, from its lowest bits: two flags; a count, which wraps, of the short circuits
	// that have claimed the lane; and the number of samples ever written.
	state atomic.Uint64
	// flushed is the same two numbers as of the last flush.
	flushed atomic.Uint64
	samples [samplesPerSlot]sample
}

type sample struct {
	endedAt time.Duration
	micros  uint32
}

const (
	slotBusy = 1 << iota
	slotClosed
	oneShortCircuit
	// The count need only exceed samplesPerSlot, since a claim ends in a sample or a flush.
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

// trySlot is the way in without the lock. When it finds no lane, pass the hint to enter.
// The claim also adds count, which is 0 or oneShortCircuit, and so saves an atomic operation.
func (s *semaphore) trySlot(count uint64) (*fastSlot, *atomic.Pointer[fastSlot]) {
	set := s.slots.Load()
	if set == nil {
		return nil, nil
	}
	hint := &set.hints[goroutineHint()]
	slot := hint.Load()
	if slot != nil && slot.claim(count) {
		return slot, nil
	}
	return nil, hint
}

// acquire needs the command's lock. It returns how many calls are inside with this one, or 0
// if there is no room. The lane may be nil.
func (s *semaphore) acquire(limit int64, hint *atomic.Pointer[fastSlot]) (slot *fastSlot, holders int64) {
	if hint != nil {
		for _, slot := range s.allSlots() {
			if slot.claim(0) {
				hint.Store(slot)
				return slot, 1
			}
		}
	}
	holders = s.placesHeld()
	if holders >= limit {
		// Calls come and go in open lanes while we count them. In closed ones they only go.
		s.closeSlots()
		holders = s.placesHeld()
		if holders >= limit {
			return nil, 0
		}
	}
	if hint != nil {
		slot = s.slots.Load().openAndClaim()
		if slot != nil {
			hint.Store(slot)
			return slot, holders + 1
		}
	}
	s.lockedCalls++
	return nil, holders + 1
}

// release is the way out with no sample. Without a lane it needs the command's lock.
func (s *semaphore) release(slot *fastSlot) {
	if slot == nil {
		s.lockedCalls--
	} else {
		slot.state.Add(^uint64(slotBusy - 1))
	}
}

func (s *semaphore) enableSlots() {
	if s.slots.Load() == nil {
		s.slots.Store(new(slotSet))
	}
}

func (s *semaphore) allSlots() []*fastSlot {
	set := s.slots.Load()
	if set != nil {
		return set.all
	}
	return nil
}

func (s *semaphore) closeSlots() {
	for _, slot := range s.allSlots() {
		slot.state.Or(slotClosed)
	}
}

func (s *semaphore) placesHeld() int64 {
	held := s.lockedCalls
	for _, slot := range s.allSlots() {
		if slot.state.Load()&(slotBusy|slotClosed) != slotClosed {
			held++
		}
	}
	return held
}

func (s *semaphore) active() int64 {
	active := s.lockedCalls
	for _, slot := range s.allSlots() {
		active += int64(slot.state.Load() & slotBusy)
	}
	return active
}

// flush hands over the samples left since last time: of each run that took equally long, the
// last and their number. It needs the command's lock.
func (s *semaphore) flush(record func(last sample, times int64)) {
	for _, slot := range s.allSlots() {
		flushed := slot.flushed.Load()
		next := flushed / oneSample
		written := slot.state.Load() / oneSample
		if next == written {
			continue
		}
		for next < written {
			from := next % samplesPerSlot
			samples := slot.samples[from:min(from+written-next, samplesPerSlot)]
			same := 1
			for same < len(samples) && samples[same].micros == samples[0].micros {
				same++
			}
			record(samples[same-1], int64(same))
			next += uint64(same)
		}
		slot.flushed.Store(written*oneSample | flushed&shortCircuitBits)
	}
}

// flushShortCircuits returns how many have claimed a lane since last time. It needs the command's lock.
func (s *semaphore) flushShortCircuits() (times int64) {
	for _, slot := range s.allSlots() {
		flushed := slot.flushed.Load()
		claimed := slot.state.Load() & shortCircuitBits
		times += int64((claimed - flushed&shortCircuitBits) & shortCircuitBits / oneShortCircuit)
		slot.flushed.Store(flushed&^shortCircuitBits | claimed)
	}
	return times
}

// openAndClaim opens a lane that is already claimed, or returns nil if there are enough.
func (set *slotSet) openAndClaim() *fastSlot {
	for _, slot := range set.all {
		state := slot.state.Load()
		if state&(slotBusy|slotClosed) == slotClosed {
			slot.state.Store(state&^slotClosed | slotBusy)
			return slot
		}
	}
	// More lanes than cores would hold only calls that are blocked, which gain nothing.
	if len(set.all) >= min(maxSlots, 2*runtime.NumCPU()) {
		return nil
	}
	slot := new(fastSlot)
	slot.state.Store(slotBusy)
	set.all = append(set.all, slot)
	return slot
}

func (s *fastSlot) claim(count uint64) bool {
	state := s.state.Load()
	return state&(slotBusy|slotClosed) == 0 && s.state.CompareAndSwap(state, state&^shortCircuitBits|(state+count)&shortCircuitBits|slotBusy)
}

// releaseWithSample frees the lane and leaves a sample. If the buffer is full it does neither.
func (s *fastSlot) releaseWithSample(outcome sample) bool {
	written := s.state.Load() / oneSample
	if written-s.flushed.Load()/oneSample == samplesPerSlot {
		return false
	}
	s.samples[written%samplesPerSlot] = outcome
	s.state.Add(oneSample - slotBusy)
	return true
}

// acquireRunSemaphore takes a place for an attempt that found no lane. Limits are read under the
// lock, so that no lane opens under one that has just been lowered.
func (c *Command) acquireRunSemaphore(hint *atomic.Pointer[fastSlot], s *commandSettings, now time.Duration) (*fastSlot, bool) {
	c.lockAndAdvance(now)
	defer c.mu.Unlock()
	limit := int64(math.MaxInt64) // the pool has let it in
	if s.pool == nil {
		limit = c.settings.Load().limit(setting.SemaphoreSize)
	}
	if c.window.current().counts[metrics.Success] >= fastPathThreshold {
		c.runs.enableSlots()
	}
	slot, holders := c.runs.acquire(limit, hint)
	c.window.notePeak(holders)
	return slot, holders > 0
}

// releaseRunSemaphore frees the place of an attempt that will be recorded later.
func (c *Command) releaseRunSemaphore(a *attempt) {
	if a.slot == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
	}
	c.runs.release(a.slot)
	a.slot = nil
	a.holdsSemaphore = false
}

func (c *Command) acquireFallbackSemaphore(now time.Duration) (*fastSlot, bool) {
	slot, hint := c.fallbacks.trySlot(0)
	if slot != nil {
		return slot, true
	}
	c.lockAndAdvance(now)
	defer c.mu.Unlock()
	if c.window.current().counts[metrics.FallbackSuccess] >= fastPathThreshold {
		c.fallbacks.enableSlots()
	}
	slot, holders := c.fallbacks.acquire(c.settings.Load().limit(setting.MaxConcurrentFallbacks), hint)
	return slot, holders > 0
}
