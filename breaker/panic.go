package breaker

import (
	"runtime"
	"runtime/debug"
)

// crash is a function that did not return. A nil value means runtime.Goexit, since even
// panic(nil) is recovered as something else.
type crash struct {
	value any
	stack []byte
}

// raise repeats the crash on the calling goroutine. The value stays as it was, for those
// who recover it, so the stack that tells where it came from can only be logged.
func (c *crash) raise() {
	if c.value == nil {
		runtime.Goexit()
	}
	panic(c.value)
}

func (c *crash) report(command *Command, message string) {
	if c.value != nil {
		command.registry.log().Error(message, "command", command.name, "panic", c.value, "stack", string(c.stack))
	}
}

// logPanic runs a user's function at a point where a panic would leave a call half counted.
func (c *Command) logPanic(message string, f func()) {
	defer func() {
		if value := recover(); value != nil {
			(&crash{value, debug.Stack()}).report(c, message)
		}
	}()
	f()
}
