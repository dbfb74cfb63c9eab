package breaker

import (
	"slices"

	"github.com/fusebox/fusebox/internal/setting"
)

// Option is a value for one setting of a command, its pool or a collapser. Where several
// give one setting a value, the strongest [Layer] wins. The zero Option sets nothing.
type Option setting.Value

// String returns the option as it is written in Go, such as "Timeout(300ms)".
func (o Option) String() string { return o.value().String() }

// Err returns what is wrong with the option's value, or nil.
func (o Option) Err() error { return o.value().Err() }

// WithDefaults returns options, with those of the defaults added whose setting they leave unset.
func WithDefaults(options []Option, defaults ...Option) []Option {
	return optionList(defaults).with(options)
}

func (o Option) value() setting.Value   { return setting.Value(o) }
func (o Option) id() setting.ID         { return o.value().ID() }
func (o Option) same(other Option) bool { return o.value().Same(other.value()) }

// concurrencyLimits is the settings that MaxConcurrent stands for.
var concurrencyLimits = []setting.ID{setting.SemaphoreSize, setting.CoreSize}

// sets reports whether the option gives a setting its value.
func (o Option) sets(id setting.ID) bool {
	return o.id() == id || (o.id() == setting.MaxConcurrent && slices.Contains(concurrencyLimits, id))
}

func numberOption[N ~int | ~int64](id setting.ID, n N) Option { return Option(setting.OfNumber(id, n)) }

func flagOption(id setting.ID, on bool) Option { return Option(setting.OfFlag(id, on)) }
