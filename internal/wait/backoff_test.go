package wait_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fusebox/fusebox/internal/wait"
)

func TestBackoffDoublesUpToItsMaximum(t *testing.T) {
	b := wait.Backoff{First: 2, Max: 10}
	assert.Equal(t, []time.Duration{2, 4, 8, 10, 10}, []time.Duration{b.Next(), b.Next(), b.Next(), b.Next(), b.Next()})
	b.Reset()
	assert.EqualValues(t, 2, b.Next())
	b.SkipToMax()
	assert.EqualValues(t, 10, b.Next())
	assert.EqualValues(t, 1, (&wait.Backoff{First: 2, Max: 1}).Next())
}

func TestJitterTakesOffUpToAHalf(t *testing.T) {
	b, seen := wait.Backoff{First: 4, Max: 4, Jitter: true}, map[time.Duration]bool{}
	for range 1000 {
		seen[b.Next()] = true
	}
	assert.Equal(t, map[time.Duration]bool{2: true, 3: true, 4: true}, seen)
}
