package breaker

import "time"

// Option is a value for one setting of a command. Options are applied in layers. From the
// weakest: the built-in defaults, those given to [NewRegistry], those given to
// [Registry.Command], and those given to [Command.Configure].
type Option struct {
	setting setting
	number  int64
	text    string
}

// Timeout is how long the function may take; 0 is no limit. The default is 1 s.
func Timeout(d time.Duration) Option { return Option{setting: timeout, number: int64(d)} }

// MaxConcurrent is how many calls may run at once; further ones get [ErrRejected] without
// waiting. The default is 1024. Work that was abandoned at its timeout counts until it
// returns. Unless the command is [Inline], this sizes its pool, which the commands of a
// [Group] share.
func MaxConcurrent(n int) Option { return Option{setting: maxConcurrent, number: int64(n)} }

// MaxConcurrentFallbacks is how many fallbacks may run at once. The default is 1024.
func MaxConcurrentFallbacks(n int) Option { return Option{setting: maxFallbacks, number: int64(n)} }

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

// Group names the commands that belong together, usually by the service they call. They
// share one pool. The default is the command's own name.
func Group(name string) Option { return Option{setting: group, text: name} }

// ForceOpen refuses every call while it is on. It beats [ForceClosed].
func ForceOpen(on bool) Option { return flagOption(forceOpen, on) }

// ForceClosed admits every call while it is on. Calls are still counted and judged, so a
// dependency that is failing when the force is lifted finds its circuit open.
func ForceClosed(on bool) Option { return flagOption(forceClosed, on) }

// FallbackEnabled says whether fallbacks run. The default is true.
func FallbackEnabled(on bool) Option { return flagOption(fallbackEnabled, on) }

func flagOption(s setting, on bool) Option {
	if on {
		return Option{setting: s, number: 1}
	}
	return Option{setting: s}
}
