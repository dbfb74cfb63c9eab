package breaker

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Command is one protected operation, with its own circuit and figures. Get one from
// [Registry.Command] and run it with [Do]. It is safe for concurrent use.
type Command struct {
	registry *Registry
	// The registry's lock guards its options.
	member
	err      error
	settings atomic.Pointer[settings]
	phase    atomic.Pointer[phase]
	// quietUntil is the time until which a success can wait in a lane, because the window
	// need not roll and no success can open the circuit.
	quietUntil      atomic.Int64
	runs, fallbacks gate
	// handedOut is whether the program has asked for the command, and not only a file named it.
	handedOut atomic.Bool

	// mu guards what follows, the gates' slow paths, and changes of phase.
	mu        sync.Mutex
	window    window
	shown     State
	openSince time.Duration
	// unheard is the changes of state that hooks have yet to hear of. Only the goroutine
	// that set hooksRunning calls them, which keeps them in order.
	unheard      []StateChange
	hooksRunning bool
}

// settings is what a command's layers come to. A call reads it once, so it sees one whole
// set even while the command is being configured.
type settings struct {
	timeout, sleepWindow                   time.Duration
	maxConcurrent, maxFallbacks            int64
	volumeThreshold, errorThreshold        int64
	inline, fallbackEnabled                bool
	circuitEnabled, forceOpen, forceClosed bool
	interruptOnTimeout, interruptOnCancel  bool
	cacheEnabled, logEnabled               bool
	group                                  string
	pool                                   *pool         // nil when inline
	limiter                                *rate.Limiter // nil without a rate limit
	// declared is a copy that Registry.Command can read without a lock.
	declared layer
}

func (s *settings) interrupts() bool { return s.timeout != 0 && s.interruptOnTimeout }

// Name returns the name that the command was made with.
func (c *Command) Name() string { return c.name }

// Err returns what was wrong with the command's name or options, or nil. Every call of
// such a command returns the same error and runs nothing.
func (c *Command) Err() error { return c.err }

// Configure changes settings while the program runs, for instance to force the circuit
// open. Calls in flight keep the settings that they started with. If any option is
// invalid, none is applied.
func (c *Command) Configure(options ...Option) error {
	if c.err != nil {
		return c.err
	}
	if err := layer(options).validate(ofCommand | ofPool); err != nil {
		return commandError(c.name, err)
	}
	c.registry.mu.Lock()
	c.configured = c.configured.with(options)
	c.apply()
	if p := c.settings.Load().pool; p != nil {
		p.configured = p.configured.with(layer(options).forPool())
		p.apply(c.registry)
	}
	c.registry.mu.Unlock()
	c.runHooks()
	return nil
}

// Settings returns the value in force for each setting of the command and of its pool.
func (c *Command) Settings() []Setting {
	if c.err != nil {
		return nil
	}
	r := c.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	s := c.settings.Load()
	list := r.layersOf(&c.member).list(func(o owner) bool { return o&ofCommand != 0 }, map[setting]string{group: c.name, poolKey: s.group})
	if s.pool != nil {
		list = append(list, r.layersOf(&s.pool.member).list(func(o owner) bool { return o == ofPool }, nil)...)
	}
	return list
}

func (c *Command) hasDeclared(options layer) bool {
	declared := c.settings.Load().declared
	for _, o := range options {
		if !slices.Contains(declared, o) {
			return false
		}
	}
	return true
}

// apply swaps in the settings that the layers come to. It needs the registry's lock.
func (c *Command) apply() {
	r := c.registry
	ls := r.layersOf(&c.member)
	s := c.resolve(ls)
	if !s.inline {
		s.pool = r.pool(cmp.Or(ls.get(poolKey).text, s.group))
		if s.pool.declare(r, c.declared.forPool()) {
			s.pool.apply(r)
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	now := r.now()
	c.settings.Store(s)
	c.collectNotes()
	c.window.resize(ls, now)
	// Open lanes hold permits under the old limits.
	c.runs.closeLanes()
	c.fallbacks.closeLanes()
	c.quietUntil.Store(0)
	c.announce(now)
}

func (c *Command) resolve(ls layers) *settings {
	circuit := ls.flag(circuitEnabled)
	s := &settings{
		sleepWindow:        ls.duration(sleepWindow),
		maxConcurrent:      ls.count(semaphoreSize),
		maxFallbacks:       ls.count(maxFallbacks),
		volumeThreshold:    ls.count(volumeThreshold),
		errorThreshold:     ls.count(errorThreshold),
		inline:             ls.flag(inline),
		fallbackEnabled:    ls.flag(fallbackEnabled),
		circuitEnabled:     circuit,
		forceOpen:          circuit && ls.flag(forceOpen),
		forceClosed:        circuit && ls.flag(forceClosed),
		interruptOnTimeout: ls.flag(interruptOnTimeout),
		interruptOnCancel:  ls.flag(interruptOnCancel),
		// An overflow command stands for many names, whose keys must not meet.
		cacheEnabled: ls.flag(cacheEnabled) && !strings.HasPrefix(c.name, overflowName),
		logEnabled:   ls.flag(logEnabled),
		group:        cmp.Or(ls.get(group).text, c.name),
		limiter:      c.limiterFor(ls),
		declared:     c.declared,
	}
	if ls.flag(timeoutEnabled) {
		s.timeout = ls.duration(timeout)
	}
	return s
}

// limiterFor keeps the limiter whose settings have not changed, or each reload would hand out a new burst.
func (c *Command) limiterFor(ls layers) *rate.Limiter {
	perSecond := float64(ls.count(rateLimit)) / 1e6
	if perSecond == 0 {
		return nil
	}
	limit, size := rate.Limit(perSecond), cmp.Or(int(ls.count(burst)), int(math.Ceil(perSecond)))
	if old := c.settings.Load(); old != nil && old.limiter != nil && old.limiter.Limit() == limit && old.limiter.Burst() == size {
		return old.limiter
	}
	return rate.NewLimiter(limit, size)
}
