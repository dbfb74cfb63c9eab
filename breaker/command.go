package breaker

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Command is one protected operation, with its own circuit and figures. Get one from
// [Registry.Command] and run it with [Do]. It is safe for concurrent use.
type Command struct {
	registry *Registry
	name     string
	err      error
	settings atomic.Pointer[settings]
	phase    atomic.Pointer[phase]
	// quietUntil is the time until which a success can wait in a lane, because the window
	// need not roll and no success can open the circuit.
	quietUntil      atomic.Int64
	runs, fallbacks gate
	warned          atomic.Bool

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

// newCommand needs the registry's lock.
func newCommand(r *Registry, name string, options layer) *Command {
	c := &Command{registry: r, name: name}
	c.phase.Store(&phase{state: Closed})
	c.apply(slices.Clone(options), nil)
	return c
}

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
	if err := layer(options).validate(); err != nil {
		return commandError(c.name, err)
	}
	c.registry.mu.Lock()
	s := c.settings.Load()
	c.apply(s.declared, s.configured.with(options))
	if p := c.settings.Load().pool; p != nil {
		p.configure(c.registry, options)
	}
	c.registry.mu.Unlock()
	c.runHooks()
	return nil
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

// declare takes the options for settings that have none yet. It needs the registry's lock.
func (c *Command) declare(options layer) {
	s := c.settings.Load()
	declared := s.declared
	for _, o := range options {
		if first, ok := s.declared.get(o.setting); ok {
			c.warnIfOverruled(o, first)
		} else {
			declared = declared.with(layer{o})
		}
	}
	if len(declared) > len(s.declared) {
		c.apply(declared, s.configured)
	}
}

func (c *Command) warnIfOverruled(given, first Option) {
	if given != first && !c.warned.Swap(true) {
		c.registry.log().Warn("breaker: option has no effect, because another value came first",
			"command", c.name, "option", given.String(), "first", first.String())
	}
}

// apply swaps in the settings that the layers come to. It needs the registry's lock.
func (c *Command) apply(declared, configured layer) {
	r := c.registry
	ls := layers{configured, declared, r.defaults}
	s := resolve(ls)
	s.declared, s.configured = declared, configured
	s.group = cmp.Or(s.group, c.name)
	if !s.inline {
		s.pool = r.pool(s.group)
		s.pool.join(c, declared)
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
