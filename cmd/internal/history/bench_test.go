package history

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
)

// BenchmarkFiveSeconds is what the history of 1,000 commands does between two writes.
func BenchmarkFiveSeconds(b *testing.B) {
	config := DefaultConfig()
	config.Dir = b.TempDir()
	h, err := Open(config, slog.Default())
	require.NoError(b, err)
	defer h.Close()
	rollups, at := map[string]*m.Snapshot{"default": testkit.BusySnapshots(1, 1000)[0]}, time.Now()
	b.ReportAllocs()
	for b.Loop() {
		for range 5 {
			at = at.Add(time.Second)
			h.Record(at, rollups)
		}
		h.Write(at)
	}
	require.Empty(b, h.Problem())
}
