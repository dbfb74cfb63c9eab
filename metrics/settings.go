package metrics

import "math"

// Setting numbers a piece of configuration that instances report. The table of settings gives
// the numbers their meaning. A flag is 0 or 1.
type Setting uint8

const (
	// WindowSetting is the rolling window in milliseconds, the one setting that figures depend on.
	WindowSetting Setting = 1
	// MaxSettings bounds the numbers of the settings that a series can carry.
	MaxSettings Setting = 25
)

// Range is the lowest and highest value of a setting among some hosts.
type Range struct{ Min, Max int32 }

// Settings holds a range for each setting that some host reported. The zero value knows none.
type Settings struct {
	// Each end is held plus one, so that zero is unknown.
	ranges [MaxSettings]struct{ min, max uint32 }
}

// Include widens a setting's range to take in a value. Like Java's, values stop at 2^31-1.
func (s *Settings) Include(setting Setting, value int64) {
	v, r := uint32(max(0, min(value, math.MaxInt32)))+1, &s.ranges[setting]
	if r.min == 0 || v < r.min {
		r.min = v
	}
	r.max = max(r.max, v)
}

// Get returns a setting's range, and whether any host reported it.
func (s *Settings) Get(setting Setting) (r Range, known bool) {
	held := s.ranges[setting]
	if held.min == 0 {
		return Range{}, false
	}
	return Range{int32(held.min - 1), int32(held.max - 1)}, true
}

func (s *Settings) add(other *Settings) {
	if *s == *other {
		return
	}
	for setting := range MaxSettings {
		if r, known := other.Get(setting); known {
			s.Include(setting, int64(r.Min))
			s.Include(setting, int64(r.Max))
		}
	}
}

// Flag returns the value that stands for a boolean.
func Flag(on bool) int64 {
	if on {
		return 1
	}
	return 0
}
