package native_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/internal/wire"
	"github.com/fusebox/fusebox/internal/wire/native"
	"github.com/fusebox/fusebox/metrics"
)

func TestEveryLevelAndTotalHasAPlaceOnTheWire(t *testing.T) {
	series := testkit.Command("Get", 0, metrics.Counts{})
	// Falling values keep the open hosts within the hosts.
	for _, figures := range []reflect.Value{reflect.ValueOf(&series.Levels).Elem(), reflect.ValueOf(&series.Totals).Elem()} {
		for i := range figures.NumField() {
			figures.Field(i).SetInt(int64(10*figures.NumField() - i))
		}
	}
	got, err := native.Decode(native.Encode(&metrics.Snapshot{Series: []metrics.Series{series}}), wire.DefaultLimits())
	require.NoError(t, err)
	assert.Equal(t, []metrics.Series{series}, got.Series)
}

func BenchmarkAppend(b *testing.B) {
	snapshot, now := testkit.BusySnapshots(1, 20)[0], time.Now()
	var frame []byte
	b.ReportAllocs()
	for b.Loop() {
		frame = native.Append(frame[:0], snapshot, now)
	}
}
