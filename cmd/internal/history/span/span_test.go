package span_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/fusebox/fusebox/cmd/internal/history/span"
	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/internal/varint"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func setOf(bits uint32) span.Set {
	var spans []span.Span
	for i := int64(31); i >= 0; i-- {
		if bits>>i&1 != 0 {
			spans = append(spans, span.Span{From: i, To: i + 1})
		}
	}
	return span.Union(spans)
}

func TestSetsAgreeWithBits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := rapid.Uint32().Draw(t, "a"), rapid.Uint32().Draw(t, "b")
		from := rapid.Int64Range(0, 30).Draw(t, "from")
		to := rapid.Int64Range(from+1, 31).Draw(t, "to")
		set, mask := setOf(a), uint32(1)<<to-1<<from
		assert.Equal(t, setOf(a|b), set.With(setOf(b)...))
		assert.Equal(t, setOf(a&^b), set.Without(setOf(b)))
		assert.Equal(t, setOf(a&mask), set.Within(from, to))
		assert.Equal(t, a&mask != 0, set.Overlaps(from, to))
		assert.Equal(t, set, span.Read(&varint.Reader{Rest: string(set.Append(nil, from))}, from))

		few := set.AtMost(3)
		assert.LessOrEqual(t, len(few), 3)
		assert.Empty(t, set.Without(few))
		assert.Equal(t, setOf(a), set, "no method has changed it")
	})
}

func TestAtMostKeepsTheLongestHoles(t *testing.T) {
	assert.Equal(t, setOf(0b1111_0000_0111), setOf(0b1001_0000_0101).AtMost(2))
}
