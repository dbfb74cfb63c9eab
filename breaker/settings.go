package breaker

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

type setting uint8

const (
	noSetting setting = iota // the zero Option, which changes nothing
	timeout
	maxConcurrent
	maxFallbacks
	volumeThreshold
	errorThreshold
	sleepWindow
	windowLength
	windowBuckets
	inline
	group
	forceOpen
	forceClosed
	fallbackEnabled
	numSettings
)

type valueKind uint8

const (
	countValue valueKind = iota
	durationValue
	flagValue
	textValue
)

// never is later than any deadline, and leaves room to add two durations to a time.
const never = time.Duration(math.MaxInt64 / 4)

var settingTable = [numSettings]struct {
	name              string
	kind              valueKind
	builtIn, min, max int64
}{
	timeout:         {"Timeout", durationValue, int64(time.Second), 0, math.MaxInt64},
	maxConcurrent:   {"MaxConcurrent", countValue, 1024, 1, math.MaxInt64},
	maxFallbacks:    {"MaxConcurrentFallbacks", countValue, 1024, 1, math.MaxInt64},
	volumeThreshold: {"VolumeThreshold", countValue, 20, 0, math.MaxInt64},
	errorThreshold:  {"ErrorThreshold", countValue, 50, 0, 100},
	sleepWindow:     {"SleepWindow", durationValue, int64(5 * time.Second), 0, math.MaxInt64},
	windowLength:    {"Window", durationValue, int64(10 * time.Second), int64(time.Millisecond), int64(24 * time.Hour)},
	windowBuckets:   {"WindowBuckets", countValue, 10, 1, 1000},
	inline:          {"Inline", flagValue, 0, 0, 1},
	group:           {"Group", textValue, 0, 0, 0},
	forceOpen:       {"ForceOpen", flagValue, 0, 0, 1},
	forceClosed:     {"ForceClosed", flagValue, 0, 0, 1},
	fallbackEnabled: {"FallbackEnabled", flagValue, 1, 0, 1},
}

// String returns the option as it is written in Go, such as "Timeout(300ms)".
func (o Option) String() string {
	return settingTable[o.setting].name + "(" + o.format(o.number) + ")"
}

func (o Option) format(number int64) string {
	switch settingTable[o.setting].kind {
	case durationValue:
		return time.Duration(number).String()
	case flagValue:
		return strconv.FormatBool(number != 0)
	case textValue:
		return strconv.Quote(o.text)
	default:
		return strconv.FormatInt(number, 10)
	}
}

func (o Option) validate() error {
	switch rule := &settingTable[o.setting]; {
	case rule.kind == textValue && o.text == "":
		return fmt.Errorf("invalid option %s: must not be empty", o)
	case o.number < rule.min:
		return fmt.Errorf("invalid option %s: must be at least %s", o, o.format(rule.min))
	case o.number > rule.max:
		return fmt.Errorf("invalid option %s: must be at most %s", o, o.format(rule.max))
	}
	return nil
}

// A layer is options from one place. Within it the last one for a setting stands.
// Layers are replaced, never changed, so they can be read without a lock.
type layer []Option

func (l layer) validate() error {
	var all error
	for _, o := range l {
		all = errors.Join(all, o.validate())
	}
	return all
}

func (l layer) get(s setting) (Option, bool) {
	for _, o := range slices.Backward(l) {
		if o.setting == s {
			return o, true
		}
	}
	return Option{}, false
}

// with returns the layer with some options laid over it, holding each setting once.
func (l layer) with(options layer) layer {
	merged := slices.Clone(l)
	for _, o := range options {
		merged = append(slices.DeleteFunc(merged, func(old Option) bool { return old.setting == o.setting }), o)
	}
	return merged
}

// layers is ordered strongest first.
type layers []layer

func (ls layers) get(s setting) Option {
	for _, l := range ls {
		if o, ok := l.get(s); ok {
			return o
		}
	}
	return Option{setting: s, number: settingTable[s].builtIn}
}

func (ls layers) count(s setting) int64            { return ls.get(s).number }
func (ls layers) flag(s setting) bool              { return ls.get(s).number != 0 }
func (ls layers) duration(s setting) time.Duration { return min(time.Duration(ls.count(s)), never) }

// settings is what a command's layers come to. A call reads it once, so it sees one whole
// set even while the command is being configured.
type settings struct {
	timeout, sleepWindow            time.Duration
	maxConcurrent, maxFallbacks     int64
	volumeThreshold, errorThreshold int64
	inline, fallbackEnabled         bool
	forceOpen, forceClosed          bool
	group                           string
	pool                            *pool // nil when inline

	// declared came from Registry.Command, and configured from Command.Configure.
	declared, configured layer
}

func resolve(ls layers) *settings {
	return &settings{
		timeout:         ls.duration(timeout),
		sleepWindow:     ls.duration(sleepWindow),
		maxConcurrent:   ls.count(maxConcurrent),
		maxFallbacks:    ls.count(maxFallbacks),
		volumeThreshold: ls.count(volumeThreshold),
		errorThreshold:  ls.count(errorThreshold),
		inline:          ls.flag(inline),
		fallbackEnabled: ls.flag(fallbackEnabled),
		forceOpen:       ls.flag(forceOpen),
		forceClosed:     ls.flag(forceClosed),
		group:           ls.get(group).text,
	}
}
