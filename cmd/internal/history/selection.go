package history

import (
	"github.com/fusebox/fusebox/cmd/internal/history/span"
)

const (
	// selectionMargin is how much is kept on each side of a transition or a burst of errors.
	selectionMargin = 5 * minute
	// selectedPerDay bounds the seconds that one command keeps, so that a circuit that never stops
	// flapping cannot fill the store.
	selectedPerDay = 3 * hour
	// The usual share of errors follows the real one over these times. It rises slowly, so that an outage
	// does not soon become usual, and falls quickly, so that the next one is seen.
	usualRisesOver, usualFallsOver = 30 * minute, 3 * minute
	// mostUsualAtFirst is the highest share that is taken for usual in a command that has just been met.
	mostUsualAtFirst = 0.1
)

// selection decides which of a command's seconds are kept for the whole retention.
type selection struct {
	// Seconds is those chosen, for as long as they have not been set apart from the rest.
	Seconds span.Set
	// Spent is how many were chosen on Day.
	Day, Spent int64
	// UsualErrors is the usual share of errors, if HasUsual.
	UsualErrors float64
	HasUsual    bool
}

// keepAround chooses the seconds around one.
func (s *selection) keepAround(second int64) {
	if floor(second, day) != s.Day && floor(second, day) != s.Day-day {
		s.Day, s.Spent = floor(second, day), 0
	}
	if s.Spent >= selectedPerDay {
		return
	}
	added := span.Of(floor(second-selectionMargin, minute), floor(second+selectionMargin, minute)+minute).Without(s.Seconds)
	if len(added) > 0 {
		s.Seconds, s.Spent = s.Seconds.With(added...), s.Spent+added.Length()
	}
}

// keepBursts chooses the seconds around each of some new 10-second points that has far more errors than usual.
func (s *selection) keepBursts(points []Point) {
	var calls, errors, seconds int64
	for i := range points {
		calls, errors, seconds = calls+points[i].Counts.Calls(), errors+points[i].Counts.Errors(), seconds+points[i].Seconds.Length()
	}
	if calls == 0 {
		return
	}
	share := float64(errors) / float64(calls)
	if !s.HasUsual {
		s.UsualErrors, s.HasUsual = min(share, mostUsualAtFirst), true
	}
	for i := range points {
		counts := &points[i].Counts
		if beyondChance(counts.Errors(), s.UsualErrors*float64(counts.Calls())) {
			s.keepAround(points[i].Start)
		}
	}
	over := float64(usualRisesOver)
	// A few calls without an error do not show that errors have become rarer.
	if share < s.UsualErrors && s.UsualErrors*float64(calls) >= fewestErrors {
		over = usualFallsOver
	}
	s.UsualErrors += (share - s.UsualErrors) * min(1, float64(seconds)/over)
}
