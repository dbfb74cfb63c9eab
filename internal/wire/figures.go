package wire

import (
	"errors"

	"github.com/fusebox/fusebox/metrics"
)

const (
	// MaxEventCount is well under metrics.MaxCount, so that the sum of many instances' counts is still
	// accepted by the next turbine.
	MaxEventCount = metrics.MaxCount / 100
	// MaxRollupHosts is more than any fleet has.
	MaxRollupHosts = 10_000_000
	// MaxEventHosts bounds what any sender but a Fusebox turbine may claim to speak for.
	MaxEventHosts = MaxRollupHosts / 100
	// MaxLevel bounds levels and totals.
	MaxLevel = 1e15
)

// Why an event is skipped.
var (
	ErrTooLarge = errors.New("a count or a latency is too large to be true")
	ErrNoName   = errors.New("an event without a name")
)
