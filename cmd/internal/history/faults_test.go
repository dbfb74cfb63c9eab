package history

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
)

func readFolder(t *testing.T, folder string) map[string][]byte {
	files, err := os.ReadDir(folder)
	require.NoError(t, err)
	contents := map[string][]byte{}
	for _, file := range files {
		contents[file.Name()], err = os.ReadFile(filepath.Join(folder, file.Name()))
		require.NoError(t, err)
	}
	return contents
}

// openFiles starts the dashboard on a folder with just some files.
func (w *world) openFiles(files map[string][]byte) {
	w.kill()
	require.NoError(w, os.RemoveAll(w.config.Dir))
	require.NoError(w, os.Mkdir(w.config.Dir, 0o700))
	for name, content := range files {
		require.NoError(w, os.WriteFile(filepath.Join(w.config.Dir, name), content, 0o600))
	}
	w.open()
}

func TestSecondUserOfAFolderIsRefused(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		_, err := Open(w.config, nil)
		assert.ErrorIs(w, err, ErrInUse)
	})
}

func TestUnwritableFolderLeavesRecentHistoryInMemory(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		w.addHost("a", successes(10)).setOpen("Get", true)
		w.run(100)
		assert.Contains(w, w.Problem(), "not a directory")
		assert.EqualValues(w, 1000, total(w.back(time.Hour), m.Calls))
		assert.Len(w, w.allTransitions(), 1)
	}, func(c *Config) { c.Dir = filepath.Join(testkit.File(t, "a file", ""), "data") })
}

func TestMemoryHoldsOnlyTheNewestRecordsAndMarksTheRestAsAGap(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		// An erring host's name is in each record, so a long one fills the batches.
		w.addHost(strings.Repeat("x", 1<<20), failures(1))
		w.run(100)
		series := w.back(15 * time.Minute)
		assert.InDelta(w, 64, total(series, m.Calls), 8)
		require.Len(w, series.Gaps, 1)
		assert.GreaterOrEqual(w, series.Gaps[0].To, series.Points[0].Start)
	}, func(c *Config) { c.Dir = filepath.Join(testkit.File(t, "a file", ""), "data") })
}

func TestWritingResumesWithNothingLost(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		w.addHost("a", successes(10))
		w.run(30)
		// With a folder in the way of the next journal, every flush fails at its last step.
		obstacle := filepath.Join(w.config.Dir, "journal_1.tmp")
		require.NoError(w, os.MkdirAll(filepath.Join(obstacle, "full"), 0o700))
		w.run(120)
		assert.Contains(w, w.Problem(), "History is not being saved")
		assert.EqualValues(w, 1500, total(w.back(time.Hour), m.Calls))
		require.NoError(w, os.RemoveAll(obstacle))
		w.run(60)
		assert.Empty(w, w.Problem())
		w.kill()
		w.open()
		assert.EqualValues(w, 2100, total(w.back(time.Hour), m.Calls))
	})
}

func TestNewerFormatIsNeverWritten(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		files := map[string][]byte{"format": []byte("fusebox history 3 3\n"), "lock": {}, "journal_0": []byte("new")}
		w.openFiles(files)
		w.addHost("a", successes(10))
		w.run(100)
		assert.Contains(w, w.Problem(), "has format 3")
		assert.EqualValues(w, 1000, total(w.back(time.Hour), m.Calls))
		assert.Equal(w, files, readFolder(w.T, w.config.Dir))
	})
}

// crashes returns the folders that a crash can leave while one set of files becomes another. New files
// get their names one by one, a new journal last, and then the old ones are deleted one by one.
func crashes(before, after map[string][]byte) (folders []map[string][]byte) {
	var steps []string
	for _, phase := range []func(string) bool{
		func(name string) bool { return after[name] != nil && !strings.HasPrefix(name, "journal") },
		func(name string) bool { return after[name] != nil && strings.HasPrefix(name, "journal") },
		func(name string) bool { return after[name] == nil },
	} {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))))) {
			if phase(name) && !bytes.Equal(before[name], after[name]) {
				steps = append(steps, name)
			}
		}
	}
	current := maps.Clone(before)
	for _, name := range steps {
		torn := maps.Clone(current)
		torn[name+".tmp"] = after[name][:len(after[name])/2]
		current[name] = after[name]
		if after[name] == nil {
			delete(current, name)
		}
		folders = append(folders, torn, maps.Clone(current))
	}
	return folders
}

func TestCrashDuringAFlushOrAMergeCountsNothingTwice(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		w.addHost("a", successes(10)).setOpen("Get", true)
		w.run(630)
		steps := []map[string][]byte{readFolder(w.T, w.config.Dir)}
		require.NoError(w, w.flush(time.Now().Unix()))
		steps = append(steps, readFolder(w.T, w.config.Dir))
		w.Maintain(w.Context(), time.Now().Add(290*time.Second))
		steps = append(steps, readFolder(w.T, w.config.Dir))
		for i := range 2 {
			folders := crashes(steps[i], steps[i+1])
			require.Greater(w, len(folders), 10)
			for _, files := range folders {
				w.openFiles(files)
				for i, length := range eachTier {
					series := w.back(length)
					require.Equal(w, []any{tiers[i].step, 6300.0}, []any{series.Step, total(series, m.Calls)})
				}
				require.Len(w, w.allTransitions(), 1)
				require.Empty(w, w.Problem())
			}
		}
	})
}

func TestEntryThatACrashCutShortIsCaughtUp(t *testing.T) {
	t.Parallel()
	for _, cut := range []int{1, 100, 700, 2500} {
		simulate(t, func(w *world) {
			w.addHost("a", successes(10))
			w.run(20)
			files := readFolder(w.T, w.config.Dir)
			files["journal_0"] = files["journal_0"][:len(files["journal_0"])-cut]
			w.openFiles(files)
			assert.Less(w, total(w.back(time.Minute), m.Calls), 200.0)
			w.run(1)
			w.kill()
			w.open()
			assert.EqualValues(w, 210, total(w.back(time.Minute), m.Calls))
			assert.Empty(w, w.Problem())
		})
	}
}

func TestFlippedBitIsReportedAndTheRestStaysReadable(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		h := w.addHost("a", successes(10))
		for i := range 4 {
			h.calls[fmt.Sprint(i)] = successes(10)
		}
		h.setOpen("Get", true)
		w.run(130)
		whole, random := readFolder(w.T, w.config.Dir), rand.New(rand.NewPCG(1, 2))
		delete(whole, "lock")
		for _, name := range slices.Sorted(maps.Keys(whole)) {
			for try := range 8 {
				files, at := maps.Clone(whole), random.IntN(len(whole[name]))
				if try < 2 {
					at = len(whole[name]) - 1 - 4*try
				}
				files[name] = bytes.Clone(whole[name])
				files[name][at] ^= 1 << random.IntN(8)
				w.openFiles(files)
				w.Check(w.Context())
				require.Contains(w, w.Problem(), name, "byte %d", at)

				incomplete := 0
				for command := range h.calls {
					for _, length := range eachTier {
						series := w.of(command, 130-int64(length/time.Second), 130)
						calls := total(series, m.Calls)
						caughtUpLater := calls == 1290 && strings.HasPrefix(name, "journal") && w.state.Written < w.start+130
						require.True(w, calls == 1300 || (calls < 1300 && len(series.Gaps) > 0) || caughtUpLater, "%s: %v", name, calls)
						incomplete += int(m.Flag(calls < 1290))
					}
				}
				require.LessOrEqual(w, incomplete, 1, name)
				w.Maintain(w.Context(), time.Now().Add(290*time.Second))
				require.NotContains(w, w.Problem(), "cannot merge")
			}
		}
	})
}

func TestFlippedBitInTheCatalogCostsNoName(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		w.addHost("a", successes(1))
		w.run(10)
		w.skip(0)
		w.stop()
		files := readFolder(w.T, w.config.Dir)
		for _, percent := range []int{1, 20, 50, 90} {
			damaged := maps.Clone(files)
			damaged["catalog"] = bytes.Clone(files["catalog"])
			damaged["catalog"][len(files["catalog"])*percent/100] ^= 1
			w.openFiles(damaged)
			assert.Len(w, w.Commands()["shop"], 1)
			assert.Contains(w, w.Problem(), "catalog")
		}
	})
}
