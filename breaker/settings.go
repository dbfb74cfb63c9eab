package breaker

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

type setting uint8

const (
	noSetting setting = iota // the zero Option, which changes nothing
	timeout
	timeoutEnabled
	interruptOnTimeout
	interruptOnCancel
	inline
	maxConcurrent
	semaphoreSize
	maxFallbacks
	fallbackEnabled
	circuitEnabled
	volumeThreshold
	errorThreshold
	sleepWindow
	forceOpen
	forceClosed
	rateLimit
	burst
	group
	poolKey
	logEnabled
	cacheEnabled
	windowLength
	windowBuckets
	coreSize
	maximumSize
	growToMaximum
	queueSize
	queueThreshold
	maxBatchSize
	batchDelay
	globalBatches
	maxCommands
	numSettings
)

type valueKind uint8

const (
	countValue valueKind = iota
	durationValue
	flagValue
	textValue
	rateValue // in millionths
)

// never is later than any deadline, and leaves room to add two durations to a time.
const never = time.Duration(math.MaxInt64 / 4)

// owner is a set of the things that a setting belongs to.
type owner uint8

const (
	ofCommand owner = 1 << iota
	ofPool
	ofCollapser
	ofRegistry
)

const unbounded = math.MaxInt64

var settingTable = [numSettings]struct {
	name              string
	owner             owner
	kind              valueKind
	builtIn, min, max int64
}{
	noSetting:          {"None", ofCommand | ofPool | ofCollapser, flagValue, 0, 0, 0},
	timeout:            {"Timeout", ofCommand, durationValue, int64(time.Second), 0, unbounded},
	timeoutEnabled:     {"TimeoutEnabled", ofCommand, flagValue, 1, 0, 1},
	interruptOnTimeout: {"InterruptOnTimeout", ofCommand, flagValue, 1, 0, 1},
	interruptOnCancel:  {"InterruptOnCancel", ofCommand, flagValue, 0, 0, 1},
	inline:             {"Inline", ofCommand, flagValue, 0, 0, 1},
	maxConcurrent:      {"MaxConcurrent", ofCommand | ofPool, countValue, 0, 1, unbounded},
	semaphoreSize:      {"SemaphoreSize", ofCommand, countValue, 1024, 1, unbounded},
	maxFallbacks:       {"MaxConcurrentFallbacks", ofCommand, countValue, 1024, 1, unbounded},
	fallbackEnabled:    {"FallbackEnabled", ofCommand, flagValue, 1, 0, 1},
	circuitEnabled:     {"CircuitEnabled", ofCommand, flagValue, 1, 0, 1},
	volumeThreshold:    {"VolumeThreshold", ofCommand, countValue, 20, 0, unbounded},
	errorThreshold:     {"ErrorThreshold", ofCommand, countValue, 50, 0, 100},
	sleepWindow:        {"SleepWindow", ofCommand, durationValue, int64(5 * time.Second), 0, unbounded},
	forceOpen:          {"ForceOpen", ofCommand, flagValue, 0, 0, 1},
	forceClosed:        {"ForceClosed", ofCommand, flagValue, 0, 0, 1},
	rateLimit:          {"RateLimit", ofCommand, rateValue, 0, 0, 1e15},
	burst:              {"Burst", ofCommand, countValue, 0, 0, math.MaxInt32},
	group:              {"Group", ofCommand, textValue, 0, 0, 0},
	poolKey:            {"Pool", ofCommand, textValue, 0, 0, 0},
	logEnabled:         {"RequestLogEnabled", ofCommand, flagValue, 1, 0, 1},
	cacheEnabled:       {"RequestCacheEnabled", ofCommand | ofCollapser, flagValue, 1, 0, 1},
	windowLength:       {"Window", ofCommand | ofPool | ofCollapser, durationValue, int64(10 * time.Second), int64(time.Millisecond), int64(24 * time.Hour)},
	windowBuckets:      {"WindowBuckets", ofCommand | ofPool | ofCollapser, countValue, 10, 1, 1000},
	coreSize:           {"CoreSize", ofPool, countValue, 1024, 0, unbounded},
	maximumSize:        {"MaximumSize", ofPool, countValue, 1024, 1, unbounded},
	growToMaximum:      {"GrowToMaximum", ofPool, flagValue, 0, 0, 1},
	queueSize:          {"QueueSize", ofPool, countValue, 0, 0, unbounded},
	queueThreshold:     {"QueueThreshold", ofPool, countValue, 5, 0, unbounded},
	maxBatchSize:       {"MaxBatchSize", ofCollapser, countValue, math.MaxInt32, 1, unbounded},
	batchDelay:         {"BatchDelay", ofCollapser, durationValue, int64(10 * time.Millisecond), 1, unbounded},
	globalBatches:      {"GlobalBatches", ofCollapser, flagValue, 0, 0, 1},
	maxCommands:        {"MaxCommands", ofRegistry, countValue, 20_000, 1, unbounded},
}

// sets reports whether the option gives a setting its value.
func (o Option) sets(s setting) bool {
	return o.setting == s || (o.setting == maxConcurrent && (s == semaphoreSize || s == coreSize))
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
	case rateValue:
		return strconv.FormatFloat(float64(number)/1e6, 'f', -1, 64)
	default:
		return strconv.FormatInt(number, 10)
	}
}

// Err returns what is wrong with the option's value, or nil.
func (o Option) Err() error {
	switch rule := &settingTable[o.setting]; {
	case len(o.text) > maxNameLength:
		return fmt.Errorf("invalid option %s: must be at most %d bytes", rule.name, maxNameLength)
	case rule.kind == textValue && o.text == "":
		return fmt.Errorf("invalid option %s: must not be empty", o)
	case o.number < rule.min:
		return fmt.Errorf("invalid option %s: must be at least %s", o, o.format(rule.min))
	case o.number > rule.max:
		return fmt.Errorf("invalid option %s: must be at most %s", o, o.format(rule.max))
	}
	return nil
}
