package main

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/cmd/internal/history"
	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/metrics"
)

// BenchmarkFullWeekOfHistory fills a store, starts the dashboard on it, and times the charts. The
// first request for each finds none of its pages mapped, so it is reported apart.
func BenchmarkFullWeekOfHistory(b *testing.B) {
	for _, commands := range []int{100, 1000} {
		b.Run(fmt.Sprint(commands, " commands"), func(b *testing.B) {
			folder := b.TempDir()
			fillHistory(b, folder, commands)
			file, err := os.Stat(filepath.Join(folder, "history.db"))
			require.NoError(b, err)

			began := time.Now()
			address := startDashboard(b, "--data", folder, "--config", testkit.File(b, "dashboard.yml", "clusters: {default: }"))
			startUp := time.Since(began)
			recent, week := getChart(b, address, "10m", 500), getChart(b, address, "168h", 1000)
			for b.Loop() {
				getChart(b, address, "168h", 1000)
			}
			b.ReportMetric(float64(file.Size())/1e6, "file-MB")
			b.ReportMetric(1000*startUp.Seconds(), "start-up-ms")
			b.ReportMetric(1000*recent.Seconds(), "first-10m-chart-ms")
			b.ReportMetric(1000*week.Seconds(), "first-7d-chart-ms")
		})
	}
}

func getChart(b *testing.B, address, span string, fewestPoints int) time.Duration {
	began := time.Now()
	response, err := http.Get("http://" + address + "/api/v1/clusters/default/history?command=Service00000Command&from=" + span)
	require.NoError(b, err)
	defer func() { _ = response.Body.Close() }()
	var reply struct{ Points []struct{} }
	require.NoError(b, json.NewDecoder(response.Body).Decode(&reply))
	require.GreaterOrEqual(b, len(reply.Points), fewestPoints)
	return time.Since(began)
}

// fillHistory records each stretch of the last week just often enough to fill the tier that keeps it.
func fillHistory(b *testing.B, folder string, commands int) {
	config := history.DefaultConfig()
	config.Dir = folder
	h, err := history.Open(config, slog.Default())
	require.NoError(b, err)
	defer h.Close()
	rollups := map[string]*metrics.Snapshot{"default": testkit.BusySnapshots(1, commands)[0]}
	at, samples := time.Now().Add(-7*24*time.Hour), 0
	for _, stretch := range []struct{ endsAgo, step time.Duration }{
		{24 * time.Hour, 10 * time.Minute}, {3 * time.Hour, time.Minute}, {15 * time.Minute, 10 * time.Second}, {0, time.Second},
	} {
		for ; time.Since(at) > stretch.endsAgo; at = at.Add(stretch.step) {
			h.Record(at, rollups)
			samples++
			if samples%25 == 0 {
				h.Write(at)
			}
		}
	}
	h.Write(at)
	require.Empty(b, h.Problem())
}
