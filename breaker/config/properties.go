package config

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/fusebox/fusebox/breaker"
)

// The kinds of thing that a key can be about, as Hystrix spells them.
const (
	command   = "command"
	pool      = "threadpool"
	collapser = "collapser"
)

// property is the end of a key: hystrix.<kind>.<name>.<suffix>.
type property struct {
	kind, suffix string
	parse        func(value string) (breaker.Option, error)
	// inert says why a property has no effect, if it has none.
	inert string
}

const (
	poolKeyOverride = "threadPoolKeyOverride"
	oneWindow       = "latency has the same window as the counts: see metrics.rollingStats.timeInMilliseconds"
)

var properties = func() []property {
	all := []property{
		{command, "execution.isolation.strategy", strategy, ""},
		{command, "execution.isolation.thread.timeoutInMilliseconds", millis(breaker.Timeout), ""},
		{command, "execution.timeout.enabled", flag(breaker.TimeoutEnabled), ""},
		{command, "execution.isolation.thread.interruptOnTimeout", flag(breaker.InterruptOnTimeout), ""},
		{command, "execution.isolation.thread.interruptOnFutureCancel", flag(breaker.InterruptOnCancel), ""},
		{command, "execution.isolation.semaphore.maxConcurrentRequests", number(breaker.SemaphoreSize), ""},
		{command, "fallback.isolation.semaphore.maxConcurrentRequests", number(breaker.MaxConcurrentFallbacks), ""},
		{command, "fallback.enabled", flag(breaker.FallbackEnabled), ""},
		{command, "circuitBreaker.enabled", flag(breaker.CircuitEnabled), ""},
		{command, "circuitBreaker.requestVolumeThreshold", number(breaker.VolumeThreshold), ""},
		{command, "circuitBreaker.errorThresholdPercentage", number(breaker.ErrorThreshold), ""},
		{command, "circuitBreaker.sleepWindowInMilliseconds", millis(breaker.SleepWindow), ""},
		{command, "circuitBreaker.forceOpen", flag(breaker.ForceOpen), ""},
		{command, "circuitBreaker.forceClosed", flag(breaker.ForceClosed), ""},
		{command, "metrics.healthSnapshot.intervalInMilliseconds", nil, "the circuit is judged as each call ends"},
		{command, "requestLog.enabled", flag(breaker.RequestLogEnabled), ""},
		{command, poolKeyOverride, poolName, ""},
		{command, "rateLimit.callsPerSecond", rate, ""},
		{command, "rateLimit.burst", number(breaker.Burst), ""},
		{pool, "coreSize", number(breaker.CoreSize), ""},
		{pool, "maximumSize", number(breaker.MaximumSize), ""},
		{pool, "allowMaximumSizeToDivergeFromCoreSize", flag(breaker.GrowToMaximum), ""},
		{pool, "keepAliveTimeMinutes", nil, "a pool keeps no idle workers"},
		{pool, "maxQueueSize", number(func(n int) breaker.Option { return breaker.QueueSize(max(0, n)) }), ""},
		{pool, "queueSizeRejectionThreshold", number(breaker.QueueThreshold), ""},
		{collapser, "maxRequestsInBatch", number(breaker.MaxBatchSize), ""},
		{collapser, "timerDelayInMilliseconds", millis(breaker.BatchDelay), ""},
	}
	for _, kind := range []string{command, pool, collapser} {
		all = append(all,
			property{kind, "metrics.rollingStats.timeInMilliseconds", millis(breaker.Window), ""},
			property{kind, "metrics.rollingStats.numBuckets", number(breaker.WindowBuckets), ""})
	}
	for _, kind := range []string{command, collapser} {
		all = append(all,
			property{kind, "requestCache.enabled", flag(breaker.RequestCacheEnabled), ""},
			property{kind, "metrics.rollingPercentile.enabled", nil, "percentiles are always kept"},
			property{kind, "metrics.rollingPercentile.timeInMilliseconds", nil, oneWindow},
			property{kind, "metrics.rollingPercentile.numBuckets", nil, oneWindow},
			property{kind, "metrics.rollingPercentile.bucketSize", nil, "every call's latency is kept"})
	}
	return all
}()

// javaOnly is the starts of keys that configure Hystrix's servlets, plugins or Spring's integration.
var javaOnly = []string{
	"stream.", "config.stream.", "plugin.", "timer.", "dashboard.", "wrappers.", "sharesecuritycontext",
	"metrics.enabled", "metrics.pollinginterval",
}

func flag(option func(bool) breaker.Option) func(string) (breaker.Option, error) {
	return func(value string) (breaker.Option, error) {
		switch strings.ToLower(value) {
		case "true", "yes", "on":
			return option(true), nil
		case "false", "no", "off":
			return option(false), nil
		}
		return breaker.Option{}, errors.New("true or false")
	}
}

// wholeNumber reads what fits in Java's int. YAML allows underscores between digits.
func wholeNumber(value string) (int, bool) {
	n, err := strconv.ParseInt(strings.ReplaceAll(value, "_", ""), 10, 32)
	return int(n), err == nil
}

func number(option func(int) breaker.Option) func(string) (breaker.Option, error) {
	return func(value string) (breaker.Option, error) {
		if n, ok := wholeNumber(value); ok {
			return option(n), nil
		}
		return breaker.Option{}, errors.New("a whole number up to 2147483647")
	}
}

func millis(option func(time.Duration) breaker.Option) func(string) (breaker.Option, error) {
	return func(value string) (breaker.Option, error) {
		if n, ok := wholeNumber(value); ok {
			return option(time.Duration(n) * time.Millisecond), nil
		}
		return breaker.Option{}, errors.New("a whole number of milliseconds, such as 1500")
	}
}

func strategy(value string) (breaker.Option, error) {
	switch strings.ToUpper(value) {
	case "THREAD":
		return breaker.Isolated(), nil
	case "SEMAPHORE":
		return breaker.Inline(), nil
	}
	return breaker.Option{}, errors.New("THREAD or SEMAPHORE")
}

func poolName(value string) (breaker.Option, error) {
	if value == "" {
		return breaker.Option{}, nil // Hystrix's own default, null
	}
	return breaker.Pool(value), nil
}

func rate(value string) (breaker.Option, error) {
	perSecond, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(perSecond) {
		return breaker.Option{}, errors.New("a number of calls a second, such as 0.5 or 100")
	}
	return breaker.RateLimit(perSecond), nil
}
