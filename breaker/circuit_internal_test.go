package breaker

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// A success may be buffered because stableUntil allowed it, and yet reach its fast slot only after
// errors on other cores have been recorded. No test through the API can hold a goroutine at that
// point, so this one tries every small case on the circuit itself.
func TestLateRecordedSuccessCannotHaveOpenedAStableCircuit(t *testing.T) {
	v := NewRegistry().Command("Get", VolumeThreshold(6)).settings.Load().settingValues
	stableCases := 0
	for successes := range 10 {
		for errorsBefore := range 10 {
			for errorsMeanwhile := range 10 {
				var c circuit
				c.close()
				closed := c.generation.Load()
				record := func(times int, verdict verdict) {
					for range times {
						c.record(v, closed, &attemptSummary{verdict: verdict})
					}
				}
				record(successes, verdictAnswered)
				record(errorsBefore, verdictFailed)
				if c.stableUntil(v) <= 0 {
					continue
				}
				stableCases++
				record(errorsMeanwhile, verdictFailed)
				before := c.generation.Load()
				record(1, verdictAnswered)
				assert.Same(t, before, c.generation.Load(), "%d successes, %d errors, then %d", successes, errorsBefore, errorsMeanwhile)
			}
		}
	}
	assert.Positive(t, stableCases)
}
