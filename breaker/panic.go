package breaker

import (
	"runtime"
	"runtime/debug"
)

// capturedPanic describes a function that panicked or called runtime.Goexit. A nil value means
// Goexit, since even panic(nil) is recovered as something other than nil.
type capturedPanic struct {
	value any
	stack []byte
}

// repanic repeats the panic on the calling goroutine. The value is not wrapped, so that code which
// recovers it sees what it expects. The original stack can therefore only be logged.
func (p *capturedPanic) repanic() {
	if p.value == nil {
		runtime.Goexit()
	}
	panic(p.value)
}

func (p *capturedPanic) log(command *Command, message string) {
	if p.value != nil {
		command.registry.log().Error(message, "command", command.name, "panic", p.value, "stack", string(p.stack))
	}
}

// runAndLogPanic runs user code and logs any panic in it. It is for the points at which a panic
// would leave a call half counted.
func (c *Command) runAndLogPanic(message string, f func()) {
	defer func() {
		if value := recover(); value != nil {
			(&capturedPanic{value, debug.Stack()}).log(c, message)
		}
	}()
	f()
}
