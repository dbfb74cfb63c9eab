package breaker

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Registry holds the commands of a program. It is safe for concurrent use.
type Registry struct {
	// epoch is the zero of all times in this package. Reading the monotonic clock alone
	// costs half of what time.Now does.
	epoch       time.Time
	id          string
	defaults    layer
	defaultsErr error
	logger      atomic.Pointer[slog.Logger]
	byName      sync.Map // of *Command
	workers     workers
	journal     journal

	// mu guards the lists, and puts changes of settings in order. It is taken before a
	// command's or a pool's lock.
	mu       sync.Mutex
	commands []*Command
	pools    map[string]*pool
}

// NewRegistry returns an empty registry whose commands start from the given options.
// If one is invalid, every command reports it: see [Command.Err].
func NewRegistry(defaults ...Option) *Registry {
	return &Registry{
		epoch:       time.Now(),
		id:          fmt.Sprintf("%016x", rand.Uint64()),
		defaults:    slices.Clone(defaults),
		defaultsErr: layer(defaults).validate(),
		pools:       map[string]*pool{},
	}
}

// Command returns the command with a name, and makes it on first use. It is cheap enough
// to call for every request.
//
// As in Hystrix, the first value given here for each setting sticks; a later one that
// differs is logged. Use [Command.Configure] to change a setting.
//
// With an invalid option or an empty name, nothing is registered, and the command returned
// gives an error that names the mistake from [Command.Err] and from every call.
func (r *Registry) Command(name string, options ...Option) *Command {
	if found, ok := r.byName.Load(name); ok {
		if c := found.(*Command); c.hasDeclared(options) {
			return c
		}
	}
	err := errors.Join(r.defaultsErr, layer(options).validate())
	if name == "" {
		err = errors.Join(errors.New("the name is empty"), err)
	}
	if err != nil {
		return &Command{registry: r, name: name, err: commandError(name, err)}
	}
	c := r.declare(name, options)
	c.runHooks()
	return c
}

func (r *Registry) declare(name string, options layer) *Command {
	r.mu.Lock()
	defer r.mu.Unlock()
	if found, ok := r.byName.Load(name); ok {
		c := found.(*Command)
		c.declare(options)
		return c
	}
	c := newCommand(r, name, options)
	r.commands = append(r.commands, c)
	r.byName.Store(name, c)
	return c
}

// pool returns the pool with a name, and makes it on first use. The caller holds r.mu.
func (r *Registry) pool(name string) *pool {
	p := r.pools[name]
	if p == nil {
		p = &pool{name: name}
		r.pools[name] = p
	}
	return p
}

// SetLogger says where to report panics on other goroutines and options that had no
// effect. The default is [slog.Default].
func (r *Registry) SetLogger(logger *slog.Logger) { r.logger.Store(logger) }

func (r *Registry) log() *slog.Logger {
	if logger := r.logger.Load(); logger != nil {
		return logger
	}
	return slog.Default()
}

func (r *Registry) now() time.Duration { return time.Since(r.epoch) }

func commandError(name string, err error) error {
	return fmt.Errorf("breaker: command %q: %w", name, err)
}
