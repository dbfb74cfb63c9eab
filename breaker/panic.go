package breaker

import (
	"runtime"
	"runtime/debug"
)

// capturedPanic is a function that did not return. A nil value means runtime.Goexit, since even
// panic(nil) is recovered as something else.
type capturedPanic struct {
	value any
	stack []byte
}

// repanic repeats the crash on the calling goroutine. The value stays as it was, for those
// who recover it, so the stack that tells where it came from can only be logged.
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

// runAndLogPanic runs a user's function at a point where a panic would leave a call half counted.
func (c *Command) runAndLogPanic(message string, f func()) {
	defer func() {
		if value := recover(); value != nil {
			(&capturedPanic{value, debug.Stack()}).log(c, message)
		}
	}()
	f()
}
