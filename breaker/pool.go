package breaker

import (
	"container/list"
	"slices"
	"sync"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

// pool limits how many functions of some commands run at once, and queues others. It is only
// a count: each function gets a new goroutine, and a queued call waits on its caller's.
type pool struct {
	// Registry.mu protects the options in configurable.
	configurable

	// mu protects the fields below, and the element of every ticket.
	mu                sync.Mutex
	settings          *settingValues
	coreSize, maxSize int64
	// active includes the places granted to calls that have yet to wake up.
	active, peak, started, completed int64
	queue                            *list.List // of *ticket; nil until a call has waited
	window                           window
}

// poolConfiguration is the pool options that one command was given through [Command.Configure].
type poolConfiguration struct {
	command *Command
	options optionList
}

// ticket is a place in the queue. Closing granted gives it a place in the pool.
type ticket struct {
	granted chan struct{}
	element *list.Element
}

// configure replaces the options that one command has passed on to the pool. It does nothing on a
// nil pool. The caller holds Registry.mu.
func (p *pool) configure(c *Command, options optionList) {
	if p == nil {
		return
	}
	all := c.registry.poolConfigurations[p]
	at := slices.IndexFunc(all, func(old poolConfiguration) bool { return old.command == c })
	var before optionList
	if at >= 0 {
		before = all[at].options
	}
	if slices.Equal(before, options) {
		return
	}
	if at >= 0 {
		all = slices.Delete(all, at, at+1)
	}
	if len(options) > 0 {
		all = append(all, poolConfiguration{c, options})
	}
	c.registry.poolConfigurations[p] = all
	p.configuredOptions = nil
	for _, configuration := range all {
		p.configuredOptions = p.configuredOptions.with(configuration.options)
	}
	p.applySettings(c.registry)
}

// applySettings swaps in the settings that the layers resolve to. The caller holds r.mu.
func (p *pool) applySettings(r *Registry) {
	v := r.valuesOf(&p.configurable)
	p.mu.Lock()
	defer p.mu.Unlock()
	// Like Java's, a pool with no core still runs what is queued, one call at a time.
	p.coreSize = max(1, v.number(setting.CoreSize))
	p.maxSize = p.coreSize
	if v.on(setting.GrowToMaximum) {
		p.maxSize = max(p.maxSize, v.number(setting.MaximumSize))
	}
	p.settings = v
	p.window.resize(r, v)
	p.grantUpTo(p.coreSize)
}

func (p *pool) currentMaxSize() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.maxSize
}

// lockAndAdvance takes p.mu and brings the window up to now.
func (p *pool) lockAndAdvance(now time.Duration) {
	p.mu.Lock()
	p.advanceAndFlush(now)
}

// advanceAndFlush needs p.mu. A pool buffers nothing.
func (p *pool) advanceAndFlush(now time.Duration) {
	if p.window.isOver(now) {
		p.window.advance(now)
		p.window.notePeak(p.active)
	}
}

func (p *pool) queued() int64 {
	if p.queue == nil {
		return 0
	}
	return int64(p.queue.Len())
}

// acquire gives a call a place in the pool, or a ticket for the queue, or neither. As in Java's
// executors, it fills the core first, then the queue, and only then grows the pool. If the limits
// are not enforced, the call always gets a place.
func (p *pool) acquire(now time.Duration, enforced bool) (acquired bool, t *ticket) {
	p.lockAndAdvance(now)
	defer p.mu.Unlock()
	queued := p.queued()
	queueSize := p.settings.number(setting.QueueSize)
	switch {
	case enforced && queueSize > 0 && queued >= p.settings.number(setting.QueueThreshold):
		// The call is refused, even if the pool could grow.
	case enforced && p.active >= p.coreSize && queued < queueSize:
		if p.queue == nil {
			p.queue = list.New()
		}
		t = &ticket{granted: make(chan struct{})}
		t.element = p.queue.PushBack(t)
		return false, t
	case p.active < p.maxSize || !enforced:
		p.active++
		p.countStart(now)
		return true, nil
	}
	p.window.bucketFor(now).counts[metrics.Refused]++
	return false, nil
}

func (p *pool) countStart(now time.Duration) {
	p.started++
	p.peak = max(p.peak, p.active)
	b := p.window.bucketFor(now)
	b.counts[metrics.Executed]++
	b.peak = max(b.peak, int32(p.active))
}

func (p *pool) startQueued(now time.Duration) {
	p.lockAndAdvance(now)
	defer p.mu.Unlock()
	p.countStart(now)
}

// withdraw gives up a ticket, which may just have been granted.
func (p *pool) withdraw(t *ticket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.element != nil {
		p.queue.Remove(t.element)
	} else {
		p.freePlace()
	}
}

func (p *pool) release() {
	p.mu.Lock()
	p.completed++
	p.freePlace()
	p.mu.Unlock()
}

// freePlace passes a call's place to the first call in the queue, if there is one. A pool that has
// grown beyond its core therefore shrinks only once the queue is empty. The caller holds p.mu.
func (p *pool) freePlace() {
	p.active--
	p.grantUpTo(min(p.active+1, p.maxSize))
}

func (p *pool) grantUpTo(limit int64) {
	for p.active < limit && p.queued() > 0 {
		t := p.queue.Remove(p.queue.Front()).(*ticket)
		t.element = nil
		p.active++
		close(t.granted)
	}
}
