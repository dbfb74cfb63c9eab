package breaker

import (
	"math"
	"strings"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
)

const (
	// never is later than any deadline, and leaves room to add two durations to a time.
	never   = time.Duration(math.MaxInt64 / 4)
	longAgo = -never
)

// values is the value in force for each setting, apart from names and functions. Commands with
// equal values share them, which keeps an idle command small.
type values struct {
	numbers                                         [setting.Count]int64
	badRequestErrors, failureStatuses, failureCodes string
}

func (v *values) on(id setting.ID) bool                { return v.numbers[id] != 0 }
func (v *values) number(id setting.ID) int64           { return v.numbers[id] }
func (v *values) duration(id setting.ID) time.Duration { return time.Duration(v.numbers[id]) }

// limit returns a concurrency limit as it is enforced.
func (v *values) limit(id setting.ID) int64 {
	if v.on(setting.ObserveOnly) {
		return math.MaxInt64
	}
	return v.numbers[id]
}

func (v *values) interrupts() bool { return v.on(setting.Timeout) && v.on(setting.InterruptOnTimeout) }

func (v *values) bucketWidth() time.Duration {
	return v.duration(setting.Window) / time.Duration(v.number(setting.WindowBuckets))
}

// values returns what the chosen values come to, with a setting that another turns off as 0.
func (ch *choices) values() (v values) {
	for id := range setting.Count {
		v.numbers[id] = min(ch[id].value.Number(), int64(never))
	}
	if !v.on(setting.TimeoutEnabled) {
		v.numbers[setting.Timeout] = 0
	}
	if !v.on(setting.CircuitEnabled) {
		v.numbers[setting.ForceOpen], v.numbers[setting.ForceClosed] = 0, 0
	}
	v.badRequestErrors = ch.text(setting.BadRequestErrors)
	v.failureStatuses, v.failureCodes = ch.text(setting.FailureStatuses), ch.text(setting.FailureCodes)
	return v
}

// share returns a pointer to equal values. It needs the registry's lock.
func (r *Registry) share(v values) *values {
	// Values that nobody has any more must not pile up, and forgetting only costs some sharing.
	const mostKept = 256
	shared := r.shared[v]
	if shared == nil {
		if len(r.shared) == mostKept {
			clear(r.shared)
		}
		shared = new(v)
		r.shared[v] = shared
	}
	return shared
}

// settings is what a command's layers come to. An attempt reads it once, so it sees one whole
// set even while the command is being configured.
type settings struct {
	*values
	pool       *pool        // nil when inline
	limiter    *rateLimiter // nil without a rate limit
	classifier func(error) Class
	group      string
	// declared is a copy that Registry.Command can read without a lock.
	declared layer
}

// choose returns the command's choices, with the defaults that depend on other settings.
// It needs the registry's lock.
func (c *Command) choose() (ch choices) {
	c.registry.choose(&c.member, &ch)
	if ch.on(setting.Inbound) {
		ch.applyInboundDefaults()
	}
	ch.setBuiltIn(setting.OfName(setting.Group, c.name))
	ch.setBuiltIn(setting.OfName(setting.Pool, ch.text(setting.Group)))
	if ch.on(setting.TimeoutEnabled) {
		const timeoutsForABody = 5
		ch.setBuiltIn(setting.OfNumber(setting.BodyTimeout, timeoutsForABody*min(ch[setting.Timeout].value.Number(), int64(never/timeoutsForABody))))
	}
	return ch
}

// applyInboundDefaults overrides the defaults that were written with dependencies in mind, and
// that would let a server refuse or cut off requests which it could have served.
func (ch *choices) applyInboundDefaults() {
	var asked [setting.Count]bool
	for id := range setting.Count {
		row := &setting.Table[id]
		if ch[id].layer >= Code && (row.Type != setting.Flag || ch.on(id)) {
			asked[row.Enables] = true
		}
	}
	for _, value := range []setting.Value{
		setting.OfFlag(setting.CircuitEnabled, asked[setting.CircuitEnabled]),
		setting.OfFlag(setting.TimeoutEnabled, asked[setting.TimeoutEnabled]),
		setting.OfFlag(setting.ForceOpen, false),
		// A route that answers 429 is doing its job.
		setting.OfList(setting.FailureStatuses, setting.ServerErrors),
	} {
		if ch[value.ID()].layer < Code {
			ch[value.ID()] = choice{value: value}
		}
	}
}

// apply swaps in the settings that the layers come to. It needs the registry's lock.
func (c *Command) apply() {
	r, old := c.registry, c.settings.Load()
	if old == nil {
		old = new(settings)
	}
	ch := c.choose()
	v := ch.values()
	// An overflow command stands for many names, whose keys must not meet.
	if strings.HasPrefix(c.name, overflowName) {
		v.numbers[setting.RequestCacheEnabled] = 0
	}
	s := &settings{values: r.share(v), group: ch.text(setting.Group), declared: c.declared}
	s.limiter = rateLimiterFor(s.values, old.limiter)
	s.classifier, _ = ch[setting.Classify].value.Function().(func(error) Class)
	if !s.on(setting.Inline) {
		s.pool = r.pool(ch.text(setting.Pool))
		if s.pool.declare(r, c.declared.forPool()) {
			s.pool.apply(r)
		}
	}
	if old.pool != s.pool {
		old.pool.configure(c, nil)
	}
	s.pool.configure(c, c.configured.forPool())

	c.mu.Lock()
	defer c.mu.Unlock()
	now := r.now()
	c.flush()
	c.stopBuffering()
	if c.window.resize(s.values, now) {
		c.circuit.health = health{}
	}
	c.circuit.reconfigure(s.values)
	c.settings.Store(s)
	// Open lanes hold places under the old limits.
	c.runs.closeLanes()
	c.fallbacks.closeLanes()
	c.announce(now)
}
