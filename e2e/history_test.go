package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/internal/launch"
	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/stream"
)

// historyOfGet is the part of the history route's reply that these tests read.
type historyOfGet struct {
	Points []struct {
		Calls, Errors int64
		Partial       bool
	}
	Gaps, Downtime []map[string]string
	Problem        string
}

func historyOf(t require.TestingT, dashboard *launch.Server, cluster string) (h historyOfGet) {
	getJSON(t, dashboard.URL()+"/api/v1/clusters/"+cluster+"/history?command=Get", &h)
	return h
}

func awaitRecorded(t *testing.T, dashboard *launch.Server, cluster string, want int64) {
	t.Helper()
	testkit.Eventually(t, func(t *assert.CollectT) {
		var calls int64
		for _, p := range historyOf(t, dashboard, cluster).Points {
			calls += p.Calls
		}
		assert.Equal(t, want, calls)
	})
}

func callTimes(ctx context.Context, command *breaker.Command, times int, result error) {
	for range times {
		_, _ = breaker.Do(ctx, command, func(context.Context) (int, error) { return 0, result })
	}
}

// keepCalling makes calls until the test ends or stop is called, which returns how many there were.
func keepCalling(t *testing.T, command *breaker.Command, result error) (stop func() int64) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	var made atomic.Int64
	running.Go(func() {
		for ctx.Err() == nil {
			callTimes(context.Background(), command, 1, result)
			made.Add(1)
			time.Sleep(10 * ms)
		}
	})
	t.Cleanup(running.Wait)
	return func() int64 {
		cancel()
		running.Wait()
		return made.Load()
	}
}

func TestHistoryIsExactThroughAKillAndAStopAndHasOneOwner(t *testing.T) {
	t.Parallel()
	for name, tiers := range map[string]int{"directly": 0, "through a turbine": 1} {
		t.Run(name, func(t *testing.T) {
			reg := breaker.NewRegistry(breaker.Timeout(0))
			args := []string{"--data", t.TempDir(), serveStream(t, reg)}
			if tiers > 0 {
				args = []string{"--data", args[1], "--turbine", start(t, "turbine", args[2]).URL()}
			}
			dashboard := start(t, "dashboard", args...)
			output, status := runToEnd(t, "dashboard", append([]string{"--listen", freeAddress()}, args...)...)
			assert.Equal(t, 1, status)
			assert.Contains(t, output, "another dashboard is using it")

			stop := keepCalling(t, reg.Command("Get"), nil)
			for restarts, kill := range []bool{true, false} {
				testkit.Eventually(t, func(t *assert.CollectT) {
					h := historyOf(t, dashboard, "default")
					assert.Greater(t, len(h.Points), 4*(restarts+1))
				})
				if kill {
					require.NoError(t, dashboard.Process.Kill())
				}
				_ = dashboard.Stop()
				dashboard = start(t, "dashboard", args...)
			}
			awaitRecorded(t, dashboard, "default", stop())
			testkit.Eventually(t, func(t *assert.CollectT) {
				h := historyOf(t, dashboard, "default")
				assert.Empty(t, h.Problem)
				assert.Empty(t, h.Gaps)
				assert.NotEmpty(t, h.Downtime)
			})
		})
	}
}

func TestServiceListedUnderTwoNamesIsOneHost(t *testing.T) {
	t.Parallel()
	reg := breaker.NewRegistry(breaker.Window(time.Hour), breaker.Timeout(0))
	port := portOf(serveStream(t, reg))
	turbine := start(t, "turbine", "127.0.0.1:"+port, "localhost:"+port)
	dashboard := start(t, "dashboard", "--turbine", turbine.URL())
	// Until both names have answered, one host would prove nothing.
	testkit.Eventually(t, func(t *assert.CollectT) {
		_, instances := get(t, http.DefaultClient, turbine.URL()+"/api/v1/clusters/default/instances")
		assert.Contains(t, instances, "counted once: it is the same service as")
	})
	stop := keepCalling(t, reg.Command("Get"), nil)
	awaitBusySeconds(t, dashboard, "default", 2)
	made := stop()
	for _, program := range []*launch.Server{turbine, dashboard} {
		awaitCalls(t, program, "default", made)
		r := rollupOf(t, program, "default")
		assert.Equal(t, []int64{1, 0, 1}, []int64{r.Hosts, r.MissingHosts, r.Commands[0].Hosts})
	}
	awaitRecorded(t, dashboard, "default", made)
	assert.Empty(t, historyOf(t, dashboard, "default").Gaps)
}

func TestJobsThatPushedCanBeReadWithNothingRunning(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	dashboard := start(t, "dashboard", "--accept-push", "--data", folder)
	for run := range 10 {
		reg := breaker.NewRegistry(breaker.Timeout(0))
		stop := stream.Push(reg, dashboard.URL(), stream.InCluster("jobs"), stream.AsInstance("job"))
		callTimes(t.Context(), reg.Command("Get"), 100, nil)
		if run == 9 {
			reg.Command("Put", breaker.ForceOpen(true))
		}
		require.NoError(t, stop())
	}
	require.NoError(t, dashboard.Stop())

	dashboard = start(t, "dashboard", "--data", folder)
	awaitRecorded(t, dashboard, "jobs", 1000)
	p := open(t, dashboard.URL())
	p.shows("#clusters a", "jobs history only")
	p.says("#notice", "Its history can still be read")
	p.do(chromedp.Click(`#past-commands a[href*="command=Get"]`))
	p.says("#stood-out", "1,000 calls, 0 errors")
	p.says("#range-note", "One point for each 1 s")
	p.do(chromedp.Click("[data-view=timeline]"))
	p.shows("#transitions .badge", "ended: the host left", "opened")
}

func TestCommandPageListsEachHostThatErredAndWhatWasMissed(t *testing.T) {
	t.Parallel()
	gone := freeAddress()
	targets := []string{gone}
	var failing []*breaker.Command
	for range 2 {
		reg := breaker.NewRegistry(breaker.Timeout(0), breaker.VolumeThreshold(1000))
		targets, failing = append(targets, serveStream(t, reg)), append(failing, reg.Command("Get"))
	}
	p := open(t, start(t, "dashboard", targets...).URL()+"/?command=Get")
	callTimes(t.Context(), failing[0], 70, errors.New("down"))
	callTimes(t.Context(), failing[1], 30, errors.New("down"))
	p.shows("#past-hosts th", targets[1][len("http://"):], targets[2][len("http://"):])
	p.shows("#past-hosts td:nth-child(3)", "70", "30")
	p.says("#past-hosts", "failing ")
	p.says("#missed", "not reporting"+gone)
	p.says("#stood-out", "100 errors, and some may be missed")
}

func TestCommandPageChartsTheCallsAndNamesTheHostThatStoodOut(t *testing.T) {
	t.Parallel()
	var targets []string
	for _, result := range []error{errors.New("down"), nil, nil} {
		reg := breaker.NewRegistry(breaker.Timeout(0), breaker.ForceClosed(true))
		targets = append(targets, serveStream(t, reg))
		keepCalling(t, reg.Command("Get"), result)
	}
	p := open(t, start(t, "dashboard", "--turbine", start(t, "turbine", targets...).URL()).URL()+"/?command=Get")
	p.says("#stood-out", targets[0][len("http://"):]+" had the most errors")
	testkit.Eventually(t, func(t *assert.CollectT) {
		assert.Regexp(t, `Success[1-9].*Failure[1-9].*p50\d`, fmt.Sprint(p.texts(t, ".u-legend")))
	})
}

func TestTimelinePagesBackThroughEveryTransition(t *testing.T) {
	t.Parallel()
	reg := breaker.NewRegistry()
	p := open(t, start(t, "dashboard", serveStream(t, reg)).URL()+"/?view=timeline")
	for i := range 1002 {
		reg.Command(fmt.Sprint("Get", i), breaker.ForceOpen(true))
	}
	p.says("#transitions tr:first-child", "Get1001")
	p.do(chromedp.Click("#timeline-pages a"))
	p.shows("#transitions a", "Get1", "Get0")
	p.shows("#timeline-pages a", "Newest")
}

func TestFullDiskLeavesTheLiveViewAndRecentHistoryWorking(t *testing.T) {
	t.Parallel()
	reg := breaker.NewRegistry(breaker.Timeout(0))
	for i := range 3000 {
		callTimes(t.Context(), reg.Command(fmt.Sprint(i)), 1, nil)
	}
	// A limit on the size of files fails a write as a full disk does.
	limited := testkit.File(t, "dashboard", "#!/bin/sh\nulimit -f 32\nexec "+bin("dashboard")+` "$@"`)
	require.NoError(t, os.Chmod(limited, 0o700))
	var dashboard *launch.Server
	testkit.Eventually(t, func(c *assert.CollectT) { // A parallel test's fork can hold the new script open for a moment.
		var err error
		dashboard, err = launch.Start(t.Context(), limited, launch.AnyPort, nil, "--data", t.TempDir(), serveStream(t, reg))
		require.NoError(c, err)
	})
	testkit.Eventually(t, func(t *assert.CollectT) {
		_, clusters := get(t, http.DefaultClient, dashboard.URL()+"/api/v1/clusters")
		assert.Contains(t, clusters, "file too large")
	})
	callTimes(t.Context(), reg.Command("Get"), 5, nil)
	awaitCalls(t, dashboard, "default", 5)
	awaitRecorded(t, dashboard, "default", 5)
	assert.NoError(t, dashboard.Stop())
}
