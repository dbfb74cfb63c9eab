package breaker

import (
	"math"
	"time"
)

// Option is a value for one setting of a command, its pool or a collapser. Where several
// give one setting a value, the strongest [Layer] wins. The zero Option sets nothing.
type Option struct {
	setting setting
	number  int64
	text    string
}

// WithDefaults returns options, with those of the defaults added whose setting they leave unset.
func WithDefaults(options []Option, defaults ...Option) []Option {
	return layer(defaults).with(options)
}

// Timeout is how long the function may take; 0 is no limit. The default is 1 s.
func Timeout(d time.Duration) Option { return Option{setting: timeout, number: int64(d)} }

// TimeoutEnabled says whether the [Timeout] applies. The default is true.
func TimeoutEnabled(on bool) Option { return flagOption(timeoutEnabled, on) }

// InterruptOnTimeout says whether the function's context ends at the timeout. The default
// is true. Without it the function gets the caller's context as it is.
func InterruptOnTimeout(on bool) Option { return flagOption(interruptOnTimeout, on) }

// InterruptOnCancel says whether [Future.Cancel] ends the function's context. The default is false.
func InterruptOnCancel(on bool) Option { return flagOption(interruptOnCancel, on) }

// MaxConcurrent is how many calls may run at once; further ones get [ErrRejected]. The
// default is 1024. Work that was abandoned at its timeout counts until it returns. It sets
// both [SemaphoreSize] and [CoreSize], so it holds however the command runs.
func MaxConcurrent(n int) Option { return Option{setting: maxConcurrent, number: int64(n)} }

// SemaphoreSize is how many calls of an [Inline] command may run at once. The default is 1024.
func SemaphoreSize(n int) Option { return Option{setting: semaphoreSize, number: int64(n)} }

// MaxConcurrentFallbacks is how many fallbacks may run at once. The default is 1024.
func MaxConcurrentFallbacks(n int) Option { return Option{setting: maxFallbacks, number: int64(n)} }

// CircuitEnabled says whether the circuit refuses calls. Off, it also ignores [ForceOpen].
// The default is true.
func CircuitEnabled(on bool) Option { return flagOption(circuitEnabled, on) }

// VolumeThreshold is how many calls the window must hold before the circuit may open.
// The default is 20.
func VolumeThreshold(n int) Option { return Option{setting: volumeThreshold, number: int64(n)} }

// ErrorThreshold is the percentage of errors at which the circuit opens. The default is 50.
func ErrorThreshold(percent int) Option {
	return Option{setting: errorThreshold, number: int64(percent)}
}

// SleepWindow is how long an open circuit waits before it lets a probe through.
// The default is 5 s.
func SleepWindow(d time.Duration) Option { return Option{setting: sleepWindow, number: int64(d)} }

// Window is the length of the rolling window for counts, latency and the decision to open.
// The default is 10 s. Changing it empties the window.
func Window(d time.Duration) Option { return Option{setting: windowLength, number: int64(d)} }

// WindowBuckets is in how many steps the window rolls. The default is 10.
func WindowBuckets(n int) Option { return Option{setting: windowBuckets, number: int64(n)} }

// Inline runs the function on the caller's goroutine, as Hystrix's SEMAPHORE does. That is
// faster, but the timeout can then only cancel the context: the caller waits until the
// function returns, and a late result counts as a timeout.
func Inline() Option { return flagOption(inline, true) }

// Isolated runs the function on another goroutine, in a pool, as Hystrix's THREAD does.
// It is the default, and undoes an [Inline] from a weaker layer.
func Isolated() Option { return flagOption(inline, false) }

// Group names the commands that belong together, usually by the service they call. They
// share one pool unless they name a [Pool]. The default is the command's own name.
func Group(name string) Option { return Option{setting: group, text: name} }

// ForceOpen refuses every call while it is on. It beats [ForceClosed].
func ForceOpen(on bool) Option { return flagOption(forceOpen, on) }

// ForceClosed admits every call while it is on. Calls are still counted and judged, so a
// dependency that is failing when the force is lifted finds its circuit open.
func ForceClosed(on bool) Option { return flagOption(forceClosed, on) }

// FallbackEnabled says whether fallbacks run. The default is true.
func FallbackEnabled(on bool) Option { return flagOption(fallbackEnabled, on) }

// RateLimit is how many calls a second may start; further ones get [ErrRateLimited], and
// do not count toward opening the circuit. The default, 0, is no limit.
func RateLimit(perSecond float64) Option {
	millionths := int64(-1e6) // NaN is as invalid as a negative rate
	if !math.IsNaN(perSecond) {
		millionths = int64(math.Copysign(math.Ceil(min(math.Abs(perSecond), 1e12)*1e6), perSecond))
	}
	return Option{setting: rateLimit, number: millionths}
}

// Burst is how many calls the [RateLimit] lets through at once after a pause. The default,
// 0, is one second's worth.
func Burst(n int) Option { return Option{setting: burst, number: int64(n)} }

// RequestCacheEnabled says whether [DoCached] and [Collapser.GetCached] use the cache, and
// whether equal keys share a place in a batch. The default is true.
func RequestCacheEnabled(on bool) Option { return flagOption(cacheEnabled, on) }

// RequestLogEnabled says whether calls appear in the [RequestLog]. The default is true.
func RequestLogEnabled(on bool) Option { return flagOption(logEnabled, on) }

// Pool names the pool in which the command runs. The default is its [Group]. The first
// command to give a pool's setting a value decides it.
func Pool(name string) Option { return Option{setting: poolKey, text: name} }

// CoreSize is how many calls the pool runs at once before it queues any. The default is 1024.
func CoreSize(n int) Option { return Option{setting: coreSize, number: int64(n)} }

// MaximumSize is how many calls the pool runs at once when its queue is full, if
// [GrowToMaximum] is on. The default is 1024.
func MaximumSize(n int) Option { return Option{setting: maximumSize, number: int64(n)} }

// GrowToMaximum says whether [MaximumSize] applies. The default is false.
func GrowToMaximum(on bool) Option { return flagOption(growToMaximum, on) }

// QueueSize is how many calls may wait for the pool; the default, 0, is no queue. Waiting
// counts toward the timeout. For a queue longer than 5, raise [QueueThreshold] too.
func QueueSize(n int) Option { return Option{setting: queueSize, number: int64(n)} }

// QueueThreshold rejects a call that finds this many waiting, even if the pool could grow.
// The default is 5.
func QueueThreshold(n int) Option { return Option{setting: queueThreshold, number: int64(n)} }

// MaxBatchSize is the number of keys at which a collapser sends its batch without waiting.
// The default is no limit.
func MaxBatchSize(n int) Option { return Option{setting: maxBatchSize, number: int64(n)} }

// BatchDelay is the time between a collapser's batches. The default is 10 ms.
func BatchDelay(d time.Duration) Option { return Option{setting: batchDelay, number: int64(d)} }

// GlobalBatches lets one batch serve callers from any request. By default a collapser
// batches within one request scope.
func GlobalBatches() Option { return flagOption(globalBatches, true) }

// MaxCommands is for [NewRegistry], and is how many commands it holds, and how many
// collapsers. The default is 20,000. See [Registry.Command] for what happens to more.
func MaxCommands(n int) Option { return Option{setting: maxCommands, number: int64(n)} }

func flagOption(s setting, on bool) Option {
	if on {
		return Option{setting: s, number: 1}
	}
	return Option{setting: s}
}
