package feed_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/cmd/internal/feed"
	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/internal/wire"
	"github.com/fusebox/fusebox/internal/wire/hystrix"
	"github.com/fusebox/fusebox/internal/wire/native"
)

// Whatever a feed accepts, the next tier must accept too.
func FuzzWhatIsReadCanBePassedOn(f *testing.F) {
	for _, stream := range testkit.Streams(f) {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		first := feed.New("host", func() {}, wire.DefaultLimits())
		if err := first.ReadStream(bytes.NewReader(stream)); err != nil {
			require.ErrorAs(t, err, new(*wire.LimitError))
			return
		}
		snapshot := snapshotOf(first)
		snapshot.Via = map[string]int64{"turbine": 0}
		next := read(t, string(native.Encode(snapshot)))
		require.NoError(t, next.Status().LastBroken)
		require.Equal(t, len(snapshot.Series), next.Status().Series)
		require.NotEmpty(t, hystrix.Append(nil, snapshot, time.Now()))
	})
}
