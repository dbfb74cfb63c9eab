package breaker

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
)

// Command is one protected operation, with its own circuit and figures. Get one from
// [Registry.Command] and run it with [Do]. It is safe for concurrent use.
type Command struct {
	// What a refusal reads comes first, so that it touches few cache lines.
	err      error
	registry *Registry
	settings atomic.Pointer[commandSettings]
	// bufferShortCircuitsUntil is the time until which an outcome can be buffered, because the window need not roll.
	bufferShortCircuitsUntil atomic.Int64
	shortCircuits            shortCircuitCounter
	circuit                  circuit
	// bufferSuccessesUntil is bufferShortCircuitsUntil for successes, which must also not move the circuit.
	bufferSuccessesUntil atomic.Int64
	runs, fallbacks      semaphore
	// The registry's lock guards its options.
	configurable

	// requestedByCode is whether the program has asked for the command, and not only a file named it.
	requestedByCode atomic.Bool

	// mu guards what follows, the circuit, and the gates' slow paths.
	mu     sync.Mutex
	window window
	hangs  hangDetector
	// lastState and observed are the states that were announced last.
	lastState, lastObserveOnlyState State
	hooksRunning                    bool
	openSince                       time.Duration
	// pendingChanges is those that the hooks have yet to hear of. Only the goroutine that set
	// hooksRunning calls them, which keeps them in order.
	pendingChanges []StateChange
}

// Name returns the name that the command was made with. A byte that is not UTF-8 is written as \xff is.
func (c *Command) Name() string { return c.name }

// Err returns what was wrong with the command's name or options, or nil. Every call of
// such a command returns the same error and runs nothing.
func (c *Command) Err() error { return c.err }

// Configure changes settings while the program runs, for instance to force the circuit
// open. Calls in flight keep the settings that they started with. If any option is
// invalid, none is applied. [Command.Unconfigure] undoes it.
func (c *Command) Configure(options ...Option) error {
	if c.err != nil {
		return c.err
	}
	if err := optionList(options).validate(setting.OfCommand | setting.OfPool); err != nil {
		return commandError(c.name, err)
	}
	c.reconfigure(func() optionList { return c.configuredOptions.with(options) })
	return nil
}

// Unconfigure takes back what [Command.Configure] gave to the settings of some options, whatever
// their values, so that the weaker layers decide again. With no options it takes back everything.
func (c *Command) Unconfigure(options ...Option) {
	if c.err != nil {
		return
	}
	c.reconfigure(func() optionList {
		if len(options) == 0 {
			return nil
		}
		return c.configuredOptions.without(options)
	})
}

func (c *Command) reconfigure(configured func() optionList) {
	c.registry.mu.Lock()
	c.configuredOptions = configured()
	c.applySettings()
	c.registry.mu.Unlock()
	c.runHooks()
}

// Settings returns the value in force for each setting of the command and of its pool.
func (c *Command) Settings() []Setting {
	if c.err != nil {
		return nil
	}
	c.registry.mu.Lock()
	defer c.registry.mu.Unlock()
	resolved := c.resolveSettings()
	list := resolved.list(func(o setting.Owner) bool { return o&setting.OfCommand != 0 })
	p := c.settings.Load().pool
	if p != nil {
		c.registry.resolve(&p.configurable, &resolved)
		list = append(list, resolved.list(func(o setting.Owner) bool { return o == setting.OfPool })...)
	}
	return list
}

func (c *Command) hasCodeOptions(options optionList) bool {
	known := c.settings.Load().codeOptions
	for _, o := range options {
		if !slices.ContainsFunc(known, o.same) {
			return false
		}
	}
	return true
}
