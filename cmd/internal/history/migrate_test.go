package history

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
)

// formatOne returns a store that format 1 wrote. testdata/README.md says what each holds.
func formatOne(t *testing.T, name string) []byte {
	packed, err := gzip.NewReader(bytes.NewReader(testkit.Testdata(t, "history/"+name+".db.gz")))
	require.NoError(t, err)
	content, err := io.ReadAll(packed)
	require.NoError(t, err)
	return content
}

func TestFormatOneKeepsEveryField(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		time.Sleep(2 * time.Minute)
		w.openFiles(map[string][]byte{format1Name: formatOne(w.T, "format-1")})
		require.Empty(w, w.Problem())
		assert.NoFileExists(w, filepath.Join(w.config.Dir, format1Name))
		for i, length := range eachTier {
			series := w.back(length)
			assert.Equal(w, tiers[i].step, series.Step)
			assert.InDelta(w, 810, total(series, m.Success.Only()), 1e-6)
			assert.InDelta(w, 54, total(series, m.Rejections), 1e-6)
		}
		points := w.back(eachTier[3]).Points
		require.Len(w, points, 1)
		p := points[0]
		worst, _ := p.Outliers()
		assert.Equal(w, []any{w.start, int64(90), int64(90), Levels{3, 1, 2}, true, "http://b:1/订单"},
			[]any{p.Start, p.Seconds.Length(), p.OpenSeconds(), p.Levels, p.Partial, worst})
		assert.Equal(w, m.Counts{m.Success: 810, m.Failure: 72, m.Timeout: 63, m.PoolRejected: 54, m.ShortCircuited: 45}, p.Counts)
		assert.Equal(w, Latency{Mean: 12000, P50: 12000, P90: 12000, P99: 12000, Max: 12000, Bins: []int64{}}, p.Latency())
		assert.Equal(w, []Transition{
			{Cursor{(w.start + 90) * m.MicrosPerSecond, 2}, "Get", "b", false, ReasonGap},
			{Cursor{w.start * m.MicrosPerSecond, 1}, "Get", "b", true, ReasonNone},
		}, w.allTransitions())
	})
}

// halfHour returns the calls of both commands of that fixture in the longest step, and its transitions.
func (w *world) halfHour() [3]float64 {
	quiet, err := w.Series("jobs", "Quiet", time.Now().Add(-eachTier[3]), time.Now())
	require.NoError(w, err)
	return [3]float64{total(w.back(eachTier[3]), m.Calls), math.Round(total(quiet, m.Calls)), float64(len(w.allTransitions()))}
}

var wholeHalfHour = [3]float64{18_000, 540, 120}

func TestFormatOneOpensWholeAndGetsItsNamesAsTheyAreSeen(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		time.Sleep(30 * time.Minute)
		w.openFiles(map[string][]byte{format1Name: formatOne(w.T, "format-1-half-hour")})
		assert.Equal(w, wholeHalfHour, w.halfHour())
		for i, length := range eachTier {
			series := w.back(length)
			assert.Equal(w, []any{tiers[i].step, 200.0}, []any{series.Step, total(series, m.Errors)})
			assert.EqualValues(w, 10*series.Reported.Length(), total(series, m.Calls))
		}
		assert.Equal(w, []string{"shop"}, w.Clusters(), "from its transitions")

		w.Record(time.Now(), map[string]*m.Snapshot{"jobs": {Hosts: 1, Series: []m.Series{testkit.Command("Quiet", 0, m.Counts{})}}})
		w.addHost("a", successes(10))
		w.run(10)
		w.skip(48 * time.Hour)
		assert.Equal(w, []KnownCommand{{"Quiet", w.start, w.start + 1800}}, w.Commands()["jobs"])
		assert.Equal(w, [3]float64{18_100, 540, 120}, w.halfHour())
	})
}

func TestUpgradeCountsNoSecondTwiceAndMarksThoseThatItMisses(t *testing.T) {
	t.Parallel()
	for downFor, gaps := range map[int][][2]int64{10: nil, 100: {{1800, 1836}}} {
		simulate(t, func(w *world) {
			w.stop()
			w.addHost("a", successes(10))
			w.run(1800 + downFor)
			w.openFiles(map[string][]byte{format1Name: formatOne(w.T, "format-1-half-hour")})
			w.run(10)
			series := w.between(1700, 1799)
			assert.EqualValues(w, 1000, total(series, m.Calls))
			assert.Equal(w, gaps, w.byInstance(w.between(1700, 1950).Gaps)[""])
		})
	}
}

func TestMigrationSurvivesACrashAtEveryStep(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		time.Sleep(30 * time.Minute)
		old := formatOne(w.T, "format-1-half-hour")
		// The migration starts with an empty flush, and its own is the second.
		w.openFiles(nil)
		require.NoError(w, w.flush(time.Now().Unix()))
		before := readFolder(w.T, w.config.Dir)
		before[format1Name] = old
		w.openFiles(map[string][]byte{format1Name: old})
		folders := crashes(before, readFolder(w.T, w.config.Dir))
		require.Greater(w, len(folders), 40)
		for _, files := range folders {
			w.openFiles(files)
			require.Equal(w, wholeHalfHour, w.halfHour())
			require.Equal(w, []string{"shop"}, w.Clusters())
			require.Empty(w, w.Problem())
			require.NoFileExists(w, filepath.Join(w.config.Dir, format1Name))
		}
	})
}

func TestFlippedBitInFormatOneIsReportedOrHarmless(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		time.Sleep(30 * time.Minute)
		const pageBytes, leafFlag = 4096, 2
		old, random := formatOne(w.T, "format-1-half-hour"), rand.New(rand.NewPCG(1, 2))
		places := []int{bytes.LastIndex(old, []byte("transitions")), bytes.LastIndex(old, []byte("10m")), bytes.LastIndex(old, []byte("version"))}
		for page := 0; page < len(old); page += pageBytes {
			flags := binary.LittleEndian.Uint16(old[page+8:])
			// Meta pages, branches and free lists get the most, in their headers and first elements.
			for range 1 + 7*m.Flag(flags != leafFlag && flags != 0) {
				places = append(places, page+random.IntN(64))
			}
		}
		reported := 0
		for _, at := range places {
			damaged := bytes.Clone(old)
			damaged[at] ^= 1 << random.IntN(8)
			w.openFiles(map[string][]byte{format1Name: damaged})
			got := w.halfHour()
			if w.Problem() == "" {
				require.Equal(w, wholeHalfHour, got, "byte %d", at)
				require.Len(w, w.back(15*time.Minute).Points, 900, "byte %d", at)
				continue
			}
			reported++
			require.Contains(w, w.Problem(), "damaged")
			require.Equal(w, damaged, readFolder(w.T, w.config.Dir)[format1Name], "it is left as it is")
			w.kill()
			w.open()
			require.Equal(w, got, w.halfHour(), "it is not migrated twice")
		}
		assert.Greater(w, reported, 20)
	})
}

func TestFileThatIsNoHistoryIsLeftAloneAndRecordingGoesOn(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		old := formatOne(w.T, "format-1-half-hour")
		for _, content := range [][]byte{[]byte("notes"), old[:3*4096], slices.Concat(old[:2*4096], bytes.Repeat([]byte{0xA5}, len(old)))} {
			w.hosts = nil
			w.openFiles(map[string][]byte{format1Name: content})
			w.addHost("a", successes(10))
			w.run(3)
			w.kill()
			w.open()
			assert.Contains(w, w.Problem(), "damaged")
			assert.EqualValues(w, 30, total(w.back(time.Minute), m.Calls))
			assert.Equal(w, content, readFolder(w.T, w.config.Dir)[format1Name])
		}
	})
}

func TestFolderThatAnEarlierReleaseIsUsingIsRefused(t *testing.T) {
	t.Parallel()
	path := testkit.File(t, format1Name, string(formatOne(t, "format-1")))
	lock := flock.New(path, flock.SetFlag(os.O_RDWR))
	require.NoError(t, lock.Lock())
	defer func() { _ = lock.Close() }()
	_, err := Open(Config{Dir: filepath.Dir(path)}, nil)
	assert.ErrorIs(t, err, ErrInUse)
}
