package metrics

import "math"

// Setting names a piece of configuration that instances report. A flag is 0 or 1.
type Setting uint8

// The settings that travel in snapshots.
const (
	WindowMillis  Setting = iota
	TimeoutMillis         // 0 is none
	VolumeThreshold
	ErrorThreshold
	SleepWindowMillis
	CircuitEnabled
	ForceOpen
	ForceClosed
	Inline
	InterruptOnTimeout
	MaxConcurrent
	MaxConcurrentFallbacks
	CacheEnabled
	LogEnabled
	CallsPerMinute // the rate limit; 0 is none
	QueueSize
	QueueThreshold
	MaxBatchSize
	BatchDelayMillis
	NumSettings
)

var settingNames = [NumSettings]string{
	WindowMillis: "windowMs", TimeoutMillis: "timeoutMs", VolumeThreshold: "volumeThreshold",
	ErrorThreshold: "errorThreshold", SleepWindowMillis: "sleepWindowMs", CircuitEnabled: "circuitEnabled",
	ForceOpen: "forceOpen", ForceClosed: "forceClosed", Inline: "inline", InterruptOnTimeout: "interruptOnTimeout",
	MaxConcurrent: "maxConcurrent", MaxConcurrentFallbacks: "maxConcurrentFallbacks", CacheEnabled: "cacheEnabled",
	LogEnabled: "logEnabled", QueueThreshold: "queueThreshold", MaxBatchSize: "maxBatchSize",
	BatchDelayMillis: "batchDelayMs", CallsPerMinute: "callsPerMinute", QueueSize: "queueSize",
}

// String returns the setting's name in the native encoding.
func (s Setting) String() string { return settingNames[s] }

// Range is the lowest and highest value of a setting among some hosts.
type Range struct{ Min, Max int32 }

// Settings holds a range for each setting that some host reported. The zero value knows none.
type Settings struct {
	known  uint32
	ranges [NumSettings]Range
}

// Include widens a setting's range to take in a value. Like Java's, values stop at 2^31-1.
func (s *Settings) Include(setting Setting, value int64) {
	v := int32(max(0, min(value, math.MaxInt32)))
	r := &s.ranges[setting]
	if bit := uint32(1) << setting; s.known&bit == 0 {
		s.known |= bit
		*r = Range{v, v}
		return
	}
	*r = Range{min(r.Min, v), max(r.Max, v)}
}

// Get returns a setting's range, and whether any host reported it.
func (s *Settings) Get(setting Setting) (r Range, known bool) {
	return s.ranges[setting], s.known&(1<<setting) != 0
}

func (s *Settings) add(other *Settings) {
	if *s == *other {
		return
	}
	for setting := range NumSettings {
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
