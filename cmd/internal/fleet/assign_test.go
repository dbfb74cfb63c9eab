package fleet

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fusebox/fusebox/internal/slots"
)

func TestNewMemberTakesItsFairShareAndNothingElseMoves(t *testing.T) {
	three, four := []string{"a", "b", "c"}, []string{"a", "b", "c", "d"}
	covered := assign("d", four)
	assert.InEpsilon(t, slots.Count/4, covered.Len(), 0.1)
	for _, member := range three {
		before, after := assign(member, three), assign(member, four)
		assert.Zero(t, after.Without(&before))
		assert.Equal(t, after, after.Without(&covered))
		covered = covered.With(&after)
	}
	assert.Equal(t, slots.All, covered)
}
