package breaker

import (
	"context"
	"runtime"
	"sync"
	"unsafe"
	"weak"
)

// parentLink ends a callContext when its parent ends. The parent refers to the link until one of the
// two ends.
//
// A context that is kept alive for an open result is never ended by us, so under a long-lived parent
// the links would pile up. To prevent that leak, a link is removed once the garbage collector finds
// that nobody is using the context.
type parentLink struct {
	// mu protects onEnd.
	mu    sync.Mutex
	onEnd func()
	stop  func() bool
}

func (c *canceller) followParent() {
	if c.parent.Done() == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return
	}
	link := &parentLink{onEnd: func() { c.cancel(c.parent.Err(), byCaller) }}
	link.stop = context.AfterFunc(c.parent, link.parentEnded)
	c.link = link
}

func (l *parentLink) parentEnded() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.onEnd()
}

// unlinkWhenUnused arranges for the link to be removed once nothing could observe the parent's end.
//
// The cleanups hold weak pointers because the parent's values may lead back to the context. They run
// outside any testing/synctest bubble, so they must neither close nor read a channel.
func (c *callContext) unlinkWhenUnused(target *canceller) {
	runtime.AddCleanup(c, func(held weak.Pointer[canceller]) {
		target := held.Value()
		if target != nil {
			target.keepOnlyDoneChannel()
		}
	}, weak.Make(target))
}

// endWith also ends the context when an owner does. The owner holds it only weakly, since a cached
// result is reachable from the values of its own context.
func (c *callContext) endWith(owner context.Context) {
	held := weak.Make(c)
	stop := context.AfterFunc(owner, func() {
		c := held.Value()
		if c != nil {
			c.interrupt(owner.Err())
		}
	})
	runtime.AddCleanup(c, func(stop func() bool) { stop() }, stop)
}

// keepOnlyDoneChannel is called once the callContext, and so every child of it, has been collected.
// A goroutine may still hold just its Done channel, for instance to close a connection. So from now
// on the link closes that channel directly, and is removed when the channel is collected too.
func (c *canceller) keepOnlyDoneChannel() {
	c.mu.Lock()
	link := c.link
	ended := c.err != nil
	c.mu.Unlock()
	if link == nil || ended {
		return
	}
	done := c.standard.Done()
	// A channel is a pointer to its state, but package weak and AddCleanup take only plain pointers.
	state := *(**byte)(unsafe.Pointer(&done)) //nolint:gosec // See above.
	held := weak.Make(state)

	link.mu.Lock()
	defer link.mu.Unlock()
	link.onEnd = func() {
		state := held.Value()
		if state != nil {
			close(*(*chan struct{})(unsafe.Pointer(&state))) //nolint:gosec // The same pointer, turned back.
		}
	}
	runtime.AddCleanup(state, func(held weak.Pointer[parentLink]) {
		link := held.Value()
		if link != nil {
			link.stop()
		}
	}, weak.Make(link))
}
