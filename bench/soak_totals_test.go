package main

import (
	"testing"
	"time"
)

func TestAuditTellsWhatIsExactFromWhatIsMarkedOrWrong(t *testing.T) {
	// One call ended in second 100 or 101.
	made := map[callSpan]tally{{100, 100}: {5, 1}, {100, 101}: {1, 0}, {101, 101}: {5, 0}}
	point := func(second int64, calls, errors float64) pointReply {
		return pointReply{time.Unix(second, 0), calls, errors}
	}
	gapAt := func(second int64, host string) []spanReply {
		return []spanReply{{time.Unix(second, 0), time.Unix(second+1, 0), host}}
	}
	for name, c := range map[string]struct {
		step          int64
		points        []pointReply
		gaps          []spanReply
		exact, marked bool
	}{
		"every call":                   {step: 1, points: []pointReply{point(100, 6, 1), point(101, 5, 0)}, exact: true},
		"the call ended a bit later":   {step: 1, points: []pointReply{point(100, 5, 1), point(101, 6, 0)}, exact: true},
		"every call in a longer step":  {step: 10, points: []pointReply{point(100, 11, 1)}, exact: true},
		"a call in both its seconds":   {step: 1, points: []pointReply{point(100, 6, 1), point(101, 6, 0)}},
		"a call in the wrong second":   {step: 1, points: []pointReply{point(99, 1, 0), point(100, 5, 1), point(101, 5, 0)}},
		"an error is lacking":          {step: 1, points: []pointReply{point(100, 6, 0), point(101, 5, 0)}},
		"a loss with no gap":           {step: 1, points: []pointReply{point(100, 6, 1)}},
		"a loss after a gap":           {step: 1, points: []pointReply{point(100, 6, 1)}, gaps: gapAt(100, "a")},
		"a loss in a gap":              {step: 1, points: []pointReply{point(100, 6, 1)}, gaps: gapAt(101, "a"), marked: true},
		"a loss in another host's gap": {step: 1, points: []pointReply{point(100, 6, 1)}, gaps: gapAt(101, "b")},
		"too many calls beside a gap":  {step: 1, points: []pointReply{point(100, 7, 1)}, gaps: gapAt(101, "a")},
	} {
		t.Run(name, func(t *testing.T) {
			var a audit
			a.add(commandKey{host: "a"}, made, &historyReply{StepSeconds: c.step, Points: c.points, Gaps: c.gaps})
			if a.isExact() != c.exact || a.marksAllLosses() != c.marked {
				t.Errorf("exact: %t, losses marked: %t, differences: %+v", a.isExact(), a.marksAllLosses(), a.differences)
			}
		})
	}
}
