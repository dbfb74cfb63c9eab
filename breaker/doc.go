// Package breaker protects a program from a dependency that is slow or failing.
//
// A [Registry] holds named commands. A command wraps each call in a timeout, a concurrency
// limit and a circuit breaker, and counts what happens:
//
//	reg := breaker.NewRegistry()
//	getUser := reg.Command("GetUser", breaker.Timeout(300*time.Millisecond))
//	user, err := breaker.Do(ctx, getUser, fetchUser)
//
// With no options a call times out after 1 s. The circuit opens on 20 errors in a row, or once
// 20 calls in 10 s are at least half errors, and one probe is let through 5 s later. Serve the
// registry with stream.Handler to watch it on the dashboard.
//
// The circuit judges the dependency and nothing else. Any answer speaks for it, a [BadRequest]
// too; errors and silence speak against it; the command's own refusals and an impatient caller
// say nothing.
//
// # Goroutines
//
// By default the function runs on a new goroutine, so the caller is released at the
// deadline even if the function ignores its context. Such a function may still be running
// when [Do] returns: have it return its results, and not write to the caller's variables.
// With [Inline] it runs on the caller's goroutine.
//
// A command owns no goroutine and no timer, so there is nothing to close.
//
// # Logging
//
// The package logs only what it has no way to return: the stack of a panic on another
// goroutine, and an option that lost to an earlier one. See [Registry.SetLogger].
//
// # Testing
//
// All time comes from package time, so testing/synctest runs a ten-second window at once.
// Make the registry inside the bubble.
package breaker
