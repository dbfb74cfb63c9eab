package breaker

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// reuseGap is the longest time between two new workers for which the second is kept.
	// At lower rates reuse would save under 1% of a core.
	reuseGap = time.Millisecond
	// idleCheck is how often a kept worker looks whether it is idle, and exits if so.
	idleCheck = 200 * time.Millisecond
)

// workers is the goroutines on which a registry's functions run. Reusing one saves making
// its timer and channels and growing its stack.
type workers struct {
	// idle may hold workers that have since exited, and may forget some, which then exit.
	idle     sync.Pool
	lastMade atomic.Int64
}

// job is a function call of any result type.
type job interface{ run(w *worker) }

// worker is a goroutine with the means for one caller to wait on it. Whoever started its
// job owns it, until calling release or handing that duty to the job.
type worker struct {
	jobs chan job // nil for a worker that exits after one job
	// wake means "look again". It may be left over from an earlier job.
	wake chan struct{}
	// The alarm is not stopped between jobs. A job whose deadline is later than alarmAt
	// leaves it alone, so most calls touch no timer.
	alarm    *time.Timer
	alarmAt  time.Duration
	alarmSet atomic.Bool
	// Clearing isIdle takes ownership. watched is whether exitIfIdle is due to run.
	isIdle, watched atomic.Bool
}

// start runs a job on some worker.
func (ws *workers) start(j job, now time.Duration) *worker {
	for {
		w, _ := ws.idle.Get().(*worker)
		if w == nil {
			break
		}
		if w.isIdle.CompareAndSwap(true, false) {
			w.jobs <- j
			return w
		}
	}
	w := &worker{wake: make(chan struct{}, 1)}
	// A clock that stands still is testing/synctest's, where a kept goroutine would outlive the test.
	if gap := now - time.Duration(ws.lastMade.Swap(int64(now))); gap > 0 && gap < reuseGap {
		w.jobs = make(chan job, 1)
	}
	go w.work(j)
	return w
}

func (w *worker) work(first job) {
	first.run(w)
	if w.jobs != nil {
		for j := range w.jobs {
			j.run(w)
		}
	}
}

// release gives up a worker whose job has ended.
func (ws *workers) release(w *worker, alive bool) {
	if w.jobs == nil || !alive {
		w.stopAlarm()
		return
	}
	w.isIdle.Store(true)
	if !w.watched.Load() && !w.watched.Swap(true) {
		time.AfterFunc(idleCheck, w.exitIfIdle)
	}
	ws.idle.Put(w)
}

func (w *worker) exitIfIdle() {
	// If it is busy, its next release starts the watch again.
	w.watched.Store(false)
	if w.isIdle.CompareAndSwap(true, false) {
		w.stopAlarm()
		close(w.jobs)
	}
}

func (w *worker) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// wakeBy makes sure of a signal at the deadline or before.
func (w *worker) wakeBy(deadline, now time.Duration) {
	if w.alarmSet.Load() && w.alarmAt <= deadline {
		return
	}
	w.alarmAt = deadline
	w.alarmSet.Store(true)
	if w.alarm != nil {
		w.alarm.Reset(deadline - now)
		return
	}
	w.alarm = time.AfterFunc(deadline-now, func() {
		w.alarmSet.Store(false)
		w.signal()
	})
}

func (w *worker) stopAlarm() {
	if w.alarm != nil {
		w.alarm.Stop()
	}
}
