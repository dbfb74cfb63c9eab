package breaker

import (
	"math"
	"time"
)

// Within this package, a point in time is a time.Duration since the second in which the registry was made. That is
// cheaper to read than a time.Time, and fits in an atomic integer.
const (
	// never is later than any deadline, yet small enough that adding two durations to it cannot overflow.
	never = time.Duration(math.MaxInt64 / 4)
	// longAgo is earlier than any reading of the clock.
	longAgo = -never
)

func (r *Registry) now() time.Duration { return r.clock.Now() }
