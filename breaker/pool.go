package breaker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// pool limits how many functions of a group of commands run at once. It is only a count:
// the goroutines come from the registry's workers.
type pool struct {
	name string
	size atomic.Int64
	// The registry's lock guards the layers.
	declared, configured layer

	mu                    sync.Mutex
	active, peak, started int64
	window                window
}

// join lets the options that a command was made with size the pool, unless another command
// has done so. Like configure, it needs the registry's lock.
func (p *pool) join(c *Command, declared layer) {
	if size, ok := declared.get(maxConcurrent); ok {
		if p.declared == nil {
			p.declared = layer{size}
		}
		c.warnIfOverruled(size, p.declared[0])
	}
	p.configure(c.registry, nil)
}

func (p *pool) configure(r *Registry, options layer) {
	if size, ok := options.get(maxConcurrent); ok {
		p.configured = layer{size}
	}
	ls := layers{p.configured, p.declared, r.defaults}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.size.Store(ls.count(maxConcurrent))
	p.window.resize(ls, r.now())
}

func (p *pool) lockAt(now time.Duration) {
	p.mu.Lock()
	if now >= p.window.endsAt {
		p.window.advance(now)
		p.window.notePeak(p.active)
	}
}

func (p *pool) acquire(now time.Duration) bool {
	p.lockAt(now)
	defer p.mu.Unlock()
	b := p.window.current()
	if p.active >= p.size.Load() {
		b.counts[metrics.Refused]++
		return false
	}
	p.active++
	p.started++
	b.counts[metrics.Executed]++
	b.peak, p.peak = max(b.peak, p.active), max(p.peak, p.active)
	return true
}

func (p *pool) release() {
	p.mu.Lock()
	p.active--
	p.mu.Unlock()
}
