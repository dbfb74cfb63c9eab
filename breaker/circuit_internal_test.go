package breaker

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// A success may be buffered on the strength of settledUntil, and only reach its lane after errors
// on other cores have been judged. No test through the API can hold a goroutine at that point, so
// this one tries every small case on the circuit itself.
func TestSuccessThatIsToldLateCannotHaveOpenedASettledCircuit(t *testing.T) {
	s, settled := NewRegistry().Command("Get", VolumeThreshold(6)).settings.Load().values, 0
	for successes := range 10 {
		for errorsBefore := range 10 {
			for errorsMeanwhile := range 10 {
				var c circuit
				c.close()
				closed := c.phase.Load()
				tell := func(times int, v verdict) {
					for range times {
						c.judge(s, closed, &evidence{verdict: v})
					}
				}
				tell(successes, answered)
				tell(errorsBefore, failed)
				if c.settledUntil(s) <= 0 {
					continue
				}
				settled++
				tell(errorsMeanwhile, failed)
				before := c.phase.Load()
				tell(1, answered)
				assert.Same(t, before, c.phase.Load(), "%d successes, %d errors, then %d", successes, errorsBefore, errorsMeanwhile)
			}
		}
	}
	assert.Positive(t, settled)
}
