package main

import (
	"context"
	"sync"
	"time"

	"github.com/fusebox/fusebox/breaker"
)

// commandKey has a host only if no other calls the command.
type commandKey struct{ cluster, name, host string }

type tally struct{ calls, errors float64 }

func (t tally) plus(u tally) tally { return tally{t.calls + u.calls, t.errors + u.errors} }

func (t tally) exceeds(u tally) bool { return t.calls > u.calls || t.errors > u.errors }

// callSpan is the Unix seconds in which a call began and returned. Its caller cannot tell in which of them it ended.
type callSpan struct{ first, last int64 }

// callLog counts calls as their callers see them. It is safe for concurrent calls.
type callLog struct {
	mu        sync.Mutex
	byCommand map[commandKey]map[callSpan]tally
}

func newCallLog() *callLog { return &callLog{byCommand: map[commandKey]map[callSpan]tally{}} }

func (l *callLog) call(ctx context.Context, reg *breaker.Registry, key commandKey, fn work) {
	began := time.Now()
	_, err := breaker.Do(ctx, reg.Command(key.name), fn)
	span, outcome := callSpan{began.Unix(), time.Now().Unix()}, tally{calls: 1}
	if err != nil {
		outcome.errors = 1
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byCommand[key] == nil {
		l.byCommand[key] = map[callSpan]tally{}
	}
	l.byCommand[key][span] = l.byCommand[key][span].plus(outcome)
}
