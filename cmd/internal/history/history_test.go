package history

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
)

func TestMain(main *testing.M) { testkit.Main(main) }

const ms = time.Millisecond

func open(t *testing.T, dir string, change ...func(*Config)) *History {
	config := DefaultConfig()
	config.Dir = dir
	for _, apply := range change {
		apply(&config)
	}
	h, err := Open(config, new(testkit.Output).Logger())
	require.NoError(t, err)
	t.Cleanup(h.Close)
	return h
}

func shop(series ...m.Series) map[string]*m.Snapshot {
	return map[string]*m.Snapshot{"shop": {Series: series}}
}

func points(t *testing.T, h *History, back time.Duration) []Point {
	found, _, err := h.Points("shop", "Get", time.Now().Add(-back), time.Now())
	require.NoError(t, err)
	return found
}

// eachTier is a range that each tier answers.
var eachTier = []time.Duration{15 * time.Minute, 3 * time.Hour, 24 * time.Hour, 7 * 24 * time.Hour}

func total(found []Point, outcome int) (calls float64) {
	for _, p := range found {
		calls += float64(p.calls[outcome]) / m.RateUnit
	}
	return calls
}

func TestKnownNumberOfCallsAddsUpInEveryTier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(9*time.Minute + 123*ms) // so that the calls straddle the coarsest points
		reg, h := breaker.NewRegistry(), open(t, t.TempDir())
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() {
			h.Run(ctx, func() map[string]*m.Snapshot { return map[string]*m.Snapshot{"shop": reg.Snapshot()} })
		})
		call := func() {
			_, _ = breaker.Do(ctx, reg.Command("Get"), func(context.Context) (int, error) { return 0, nil })
		}
		for range 5000 {
			call()
			time.Sleep(20 * ms)
		}
		time.Sleep(30*time.Second + 777*ms)
		for range 3000 {
			call()
		}
		time.Sleep(20 * time.Second)
		for _, back := range eachTier {
			assert.InEpsilon(t, 8000, total(points(t, h, back), 0), 0.001, back)
		}
		stop()
		running.Wait()
	})
}

func TestBadRequestsAreStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := open(t, t.TempDir())
		for range 20 {
			h.Record(time.Now(), shop(testkit.Command("Get", ms, m.Counts{m.Success: 20, m.Failure: 20, m.BadRequest: 960})))
			time.Sleep(time.Second)
		}
		for _, back := range eachTier {
			assert.InDelta(t, 20*96, total(points(t, h, back), 5), 0, back)
		}
	})
}

func TestCoarsePercentilesComeFromMergedHistograms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := open(t, t.TempDir())
		for second := range 600 {
			series := testkit.Command("Get", 10*ms, m.Counts{m.Success: 1000})
			if second >= 300 {
				series = testkit.Opened(testkit.Command("Get", time.Second, m.Counts{m.Failure: 20}))
			}
			h.Record(time.Now(), shop(series))
			time.Sleep(time.Second)
		}
		found := points(t, h, eachTier[3])
		require.Len(t, found, 1)
		assert.Equal(t, [5]int64{29_412, 10_000, 10_000, 1e6, 1e6}, found[0].Latency)
		assert.EqualValues(t, 300, found[0].OpenSeconds)
	})
}

func TestCoarsePointNamesAHostOnlyIfItStoodOutForAWhile(t *testing.T) {
	for seconds, want := range map[int]string{2: "", 20: "bad"} {
		synctest.Test(t, func(t *testing.T) {
			h := open(t, t.TempDir())
			for second := range 100 {
				series := testkit.Command("Get", ms, m.Counts{m.Success: 900, m.Failure: 100})
				series.Levels.Hosts = 10
				if second >= 35 && second < 35+seconds {
					series.Worst = m.Outlier{Instance: "bad", Calls: 100, Errors: 100}
				}
				h.Record(time.Now(), shop(series))
				time.Sleep(time.Second)
			}
			assert.Equal(t, want, points(t, h, eachTier[3])[0].Worst)
		})
	}
}

func TestRestartLosesOnlyWhatWasNotWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		rollups := shop(testkit.Command("Get", ms, m.Counts{m.Success: 10}))
		rollups["shop"].Transitions = []m.Transition{{Instance: "a", Seq: 1, Command: "Get", Open: true, At: time.Now()}}
		for range 2 {
			h := open(t, dir)
			for second := range 24 {
				h.Record(time.Now(), rollups)
				if second == 19 {
					h.Write(time.Now())
				}
				time.Sleep(time.Second)
			}
			h.Close()
			rollups["shop"].Transitions[0].At = rollups["shop"].Transitions[0].At.Add(3 * ms)
		}
		h := open(t, dir)
		for _, back := range eachTier {
			assert.InDelta(t, 40, total(points(t, h, back), 0), 0, back)
		}
		transitions, _, err := h.Transitions(Filter{To: time.Now(), Limit: 10})
		require.NoError(t, err)
		assert.Len(t, transitions, 1)
	})
}

func TestRetentionAndTheSizeCapDropTheOldest(t *testing.T) {
	const maxBytes = 2 << 20
	for name, limit := range map[string]func(*Config){
		"retention": func(c *Config) { c.Retention = 24 * time.Hour }, "cap": func(c *Config) { c.MaxBytes = maxBytes },
	} {
		synctest.Test(t, func(t *testing.T) {
			dir, start := t.TempDir(), time.Now()
			h, series := open(t, dir, limit), []m.Series{testkit.Command("Get", ms, m.Counts{m.Success: 10})}
			for i := range 200 {
				series = append(series, testkit.Command(fmt.Sprint(i), ms, m.Counts{m.Success: 10}))
			}
			for range 150 {
				time.Sleep(time.Hour)
				h.Record(time.Now(), shop(series...))
				h.Write(time.Now())
			}
			found := points(t, h, eachTier[3])
			assert.Greater(t, len(found), 20, name)
			assert.Greater(t, found[0].Time.Sub(start), 24*time.Hour, name)
			assert.WithinDuration(t, time.Now(), found[len(found)-1].Time, 0)
			info, err := os.Stat(filepath.Join(dir, fileName))
			require.NoError(t, err)
			assert.True(t, name != "cap" || info.Size() <= maxBytes, info.Size())
		})
	}
}

func TestSecondUserOfAFolderIsRefused(t *testing.T) {
	dir := t.TempDir()
	open(t, dir)
	_, err := Open(Config{Dir: dir, MaxBytes: 1e9}, nil)
	assert.ErrorIs(t, err, ErrInUse)
}

func TestUnwritableFolderLeavesRecentHistoryInMemory(t *testing.T) {
	h := open(t, filepath.Join(testkit.File(t, "a file", ""), "data"))
	h.Record(time.Now(), shop(testkit.Command("Get", ms, m.Counts{m.Success: 10})))
	h.Write(time.Now())
	assert.Contains(t, h.Problem(), "not a directory")
	assert.Len(t, points(t, h, time.Minute), 1)
}

func TestFloodOfNamesCrowdsOutOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, get := open(t, t.TempDir(), func(c *Config) { c.Commands = 2 }), testkit.Command("Get", ms, m.Counts{})
		for i := range 30 {
			h.Record(time.Now(), shop(testkit.Command(fmt.Sprint("A", i), ms, m.Counts{}), get))
			time.Sleep(time.Minute)
		}
		assert.Len(t, points(t, h, time.Hour), 30)
		assert.Contains(t, h.Problem(), "history.commands is 2")
	})
}

// formatOne returns a folder with the store that format 1 wrote. That file must never be regenerated.
func formatOne(t *testing.T) (dir, path string) {
	packed, err := gzip.NewReader(bytes.NewReader(testkit.Testdata(t, "history/format-1.db.gz")))
	require.NoError(t, err)
	content, err := io.ReadAll(packed)
	require.NoError(t, err)
	path = testkit.File(t, fileName, string(content))
	return filepath.Dir(path), path
}

func TestFormatOneOpensWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		time.Sleep(2 * time.Minute)
		dir, _ := formatOne(t)
		h := open(t, dir)
		require.Empty(t, h.Problem())
		for _, back := range eachTier {
			assert.InDelta(t, 90*9, total(points(t, h, back), 0), 0)
		}
		assert.Equal(t, []Point{{
			Time: start, Seconds: 90, OpenSeconds: 90, calls: [6]int64{810e6, 72e6, 63e6, 54e6, 45e6}, Hosts: 3, OpenHosts: 1, MissingHosts: 2,
			Partial: true, Latency: [5]int64{12000, 12000, 12000, 12000, 12000}, Worst: "http://b:1/订单",
		}}, points(t, h, eachTier[3]))
		transitions, _, err := h.Transitions(Filter{To: time.Now(), Limit: 10})
		require.NoError(t, err)
		assert.Equal(t, []Transition{{"shop", m.Transition{Instance: "b", Seq: 7, Command: "Get", Open: true, At: start}}}, transitions)
	})
}

func TestNewerOrDamagedStoreIsNeverWritten(t *testing.T) {
	for name, spoil := range map[string]func([]byte) []byte{
		"newer":       nil,
		"not a store": func([]byte) []byte { return []byte("notes") },
		"cut short":   func(b []byte) []byte { return b[:3*4096] },
		"overwritten": func(b []byte) []byte { return append(b[:2*4096], bytes.Repeat([]byte{0xA5}, len(b)-2*4096)...) },
		"one record":  func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("http://b"), []byte("http://c")) },
	} {
		dir, path := formatOne(t)
		want := "damaged"
		if spoil == nil {
			db, err := bolt.Open(path, 0, nil)
			require.NoError(t, err)
			require.NoError(t, db.Update(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(versionKey, []byte("2")) }))
			require.NoError(t, db.Close())
			want, spoil = "has format 2", bytes.Clone
		}
		before, err := os.ReadFile(path)
		require.NoError(t, err)
		before = spoil(before)
		require.NoError(t, os.WriteFile(path, before, 0o600))

		h := open(t, dir)
		h.Record(time.Now(), shop(testkit.Command("Get", ms, m.Counts{})))
		h.Write(time.Now())
		assert.Contains(t, h.Problem(), want, name)
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(before, after), name)
	}
}
