package config_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/config"
)

func timeouts(get, put string) string {
	return "hystrix.command.Get." + timeoutKey + "=" + get + "\nhystrix.command.Put." + timeoutKey + "=" + put + "\n"
}

// watchFixture is a folder laid out as Kubernetes mounts a ConfigMap, and a registry that watches it.
type watchFixture struct {
	*testing.T
	folder  string
	reg     *breaker.Registry
	reports chan error
}

const fileName = "application.properties"

func withWatch(t *testing.T, test func(*watchFixture)) {
	synctest.Test(t, func(t *testing.T) {
		w := &watchFixture{t, t.TempDir(), breaker.NewRegistry(), make(chan error, 10)}
		w.swapData("v1", timeouts("1000", "1000"))
		require.NoError(t, os.Symlink("..data/"+fileName, w.path(fileName)))
		stop, _, err := config.Watch(w.reg, w.path(fileName), func(_ []string, err error) { w.reports <- err })
		require.NoError(t, err)
		defer stop()
		test(w)
	})
}

func (w *watchFixture) path(name string) string { return filepath.Join(w.folder, name) }

func (w *watchFixture) write(name, text string) {
	require.NoError(w, os.WriteFile(w.path(name), []byte(text), 0o600))
}

func (w *watchFixture) swapData(version, text string) {
	require.NoError(w, os.Mkdir(w.path(version), 0o700))
	w.write(version+"/"+fileName, text)
	require.NoError(w, os.Symlink(version, w.path("..new")))
	require.NoError(w, os.Rename(w.path("..new"), w.path("..data")))
}

func TestWatchSeesEveryWayOfSaving(t *testing.T) {
	withWatch(t, func(w *watchFixture) {
		w.write(fileName, timeouts("20", "1"))
		require.NoError(w, <-w.reports)
		assert.Equal(w, "20ms", timeoutOf(w.reg, "Get"))

		w.swapData("v2", timeouts("30", "1"))
		require.NoError(w, <-w.reports)
		assert.Equal(w, "30ms", timeoutOf(w.reg, "Get"))

		w.write("editor.tmp", "# nothing left")
		require.NoError(w, os.Rename(w.path("editor.tmp"), w.path(fileName)))
		require.NoError(w, <-w.reports)
		assert.Empty(w, timeoutOf(w.reg, "Get"))
		assert.Len(w, w.reg.Commands(), 1, "Put goes, since only the file knew it")
	})
}

func TestBadOrHalfWrittenFileLeavesTheSettings(t *testing.T) {
	withWatch(t, func(w *watchFixture) {
		whole := timeouts("5000", "6000")
		for want, text := range map[string]string{"empty": "", "middle of a line": whole[:len(whole)-3], "expected a whole number": timeouts("5000", "soon")} {
			w.write(fileName, text)
			require.ErrorContains(w, <-w.reports, want)
			assert.Equal(w, "1s", timeoutOf(w.reg, "Get"))
		}
		require.NoError(w, os.Remove(w.path("v1/"+fileName)))
		require.ErrorIs(w, <-w.reports, os.ErrNotExist)

		w.write(fileName, whole)
		require.NoError(w, <-w.reports)
		w.write(fileName, whole[:len(whole)/2])
		time.Sleep(2 * time.Second)
		assert.Equal(w, "6s", timeoutOf(w.reg, "Put"), "a writer may be stalled between two lines")
		require.NoError(w, <-w.reports)
		assert.Empty(w, timeoutOf(w.reg, "Put"))
	})
}

func TestReloadLeavesCallsInFlightAndTheirFigures(t *testing.T) {
	withWatch(t, func(w *watchFixture) {
		call := breaker.Start(w.Context(), w.reg.Command("Get"), func(ctx context.Context) (int, error) {
			time.Sleep(900 * time.Millisecond)
			return 1, ctx.Err()
		}, nil)
		w.write(fileName, timeouts("1", "1"))
		require.NoError(w, <-w.reports)
		_, err := call.Wait()
		require.NoError(w, err)
		w.write(fileName, timeouts("22", "1"))
		require.NoError(w, <-w.reports)
		assert.EqualValues(w, 1, w.reg.Snapshot().Series[0].Counts.Calls())
	})
}
