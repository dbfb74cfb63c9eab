package breaker

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

const maxLogEntries = 1000

// logEntry is one call in the request log.
type logEntry struct {
	scope *scope
	logLine
	took time.Duration
}

// logLine is what calls must have in common to share a line.
type logLine struct {
	name string
	// events has a bit for each metrics.Outcome.
	events uint32
}

// loggedEvents is in Hystrix's order.
var loggedEvents = []struct {
	event metrics.Outcome
	name  string
}{
	{metrics.Success, "SUCCESS"}, {metrics.Failure, "FAILURE"}, {metrics.Timeout, "TIMEOUT"},
	{metrics.BadRequest, "BAD_REQUEST"}, {metrics.ShortCircuited, "SHORT_CIRCUITED"},
	{metrics.PoolRejected, "THREAD_POOL_REJECTED"}, {metrics.SemaphoreRejected, "SEMAPHORE_REJECTED"},
	{metrics.RateLimited, "RATE_LIMITED"}, {metrics.FallbackSuccess, "FALLBACK_SUCCESS"},
	{metrics.FallbackFailure, "FALLBACK_FAILURE"}, {metrics.FallbackRejected, "FALLBACK_REJECTION"},
	{metrics.FallbackMissing, "FALLBACK_MISSING"}, {metrics.CacheHit, "RESPONSE_FROM_CACHE"},
	{metrics.Cancelled, "CANCELLED"}, {metrics.Collapsed, "COLLAPSED"},
}

// RequestLog describes the first 1,000 calls of a request scope, in the order of their starts
// and in Hystrix's format:
//
//	GetUser[SUCCESS][4ms], GetPrice[FAILURE, FALLBACK_SUCCESS][12ms]x2
//
// Calls with the same command and events share a line, and their times add up.
func RequestLog(ctx context.Context) string {
	s := scopeOf(ctx)
	if s == nil {
		return ""
	}
	type sum struct {
		logLine
		calls int
		took  time.Duration
	}
	var sums []*sum
	byLine := map[logLine]*sum{}
	s.mu.Lock()
	for _, e := range s.log {
		if byLine[e.logLine] == nil {
			byLine[e.logLine] = &sum{logLine: e.logLine}
			sums = append(sums, byLine[e.logLine])
		}
		byLine[e.logLine].calls++
		byLine[e.logLine].took += e.took
	}
	s.mu.Unlock()

	lines := make([]string, len(sums))
	for i, sum := range sums {
		lines[i] = fmt.Sprintf("%s[%dms]", sum.logLine, sum.took.Milliseconds())
		if sum.calls > 1 {
			lines[i] += fmt.Sprintf("x%d", sum.calls)
		}
	}
	return strings.Join(lines, ", ")
}

// lineBreaks keeps a name from starting a line of its own in somebody's log file.
var lineBreaks = strings.NewReplacer("\n", `\n`, "\r", `\r`)

func (l logLine) String() string {
	var names []string
	for _, logged := range loggedEvents {
		if l.events&(1<<logged.event) != 0 {
			names = append(names, logged.name)
		}
	}
	return lineBreaks.Replace(l.name) + "[" + cmp.Or(strings.Join(names, ", "), "Executed") + "]"
}

// newLogEntry returns nil if there is no scope, or the call is not to be logged.
func (s *scope) newLogEntry(c *Command) *logEntry {
	if s == nil || !c.settings.Load().on(setting.RequestLogEnabled) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.log) == maxLogEntries {
		return nil
	}
	e := &logEntry{scope: s, name: c.name}
	s.log = append(s.log, e)
	return e
}

func (e *logEntry) addEvents(took time.Duration, events ...metrics.Outcome) {
	if e == nil {
		return
	}
	e.scope.mu.Lock()
	defer e.scope.mu.Unlock()
	e.took = took
	for _, event := range events {
		e.events |= 1 << event
	}
}

// copyFrom gives an entry the events of a cached run. A cache hit is logged as taking no time.
func (e *logEntry) copyFrom(run *logEntry, hit bool) {
	if e == nil {
		return
	}
	e.scope.mu.Lock()
	defer e.scope.mu.Unlock()
	e.events, e.took = run.events, run.took
	if hit {
		e.events = run.events | 1<<metrics.CacheHit
		e.took = 0
	}
}
