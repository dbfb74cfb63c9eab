package e2e

import (
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/internal/launch"
	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
	"github.com/fusebox/fusebox/stream/natspush"
)

// startTiersOnNATS returns a dashboard that follows a turbine, once that has joined its fleet and so takes pushes.
func startTiersOnNATS(t *testing.T, natsURL string) (turbine, dashboard *launch.Server) {
	turbine = start(t, "turbine", "--accept-push", "--nats", natsURL, serveStream(t, serviceWith("Get", ms, m.Counts{m.Success: 1})))
	dashboard = start(t, "dashboard", "--turbine", turbine.URL())
	awaitCalls(t, turbine, "default", 1)
	return turbine, dashboard
}

// awaitBusySeconds waits until history has calls in some number of seconds, so that a job spans many reports.
func awaitBusySeconds(t *testing.T, dashboard *launch.Server, cluster string, want int) {
	t.Helper()
	testkit.Eventually(t, func(t *assert.CollectT) {
		busy := 0
		for _, p := range historyOf(t, dashboard, cluster).Points {
			if p.Calls > 0 {
				busy++
			}
		}
		assert.GreaterOrEqual(t, busy, want)
	})
}

func TestHistoryOfAPushingJobIsExactlyItsCalls(t *testing.T) {
	t.Parallel()
	url := startNATS(t, freeAddress(), server.Options{}).ClientURL()
	turbine, dashboard := startTiersOnNATS(t, url)
	for cluster, push := range map[string]func(stream.Pushable, stream.PushOption) func() error{
		"http": func(reg stream.Pushable, in stream.PushOption) func() error {
			return stream.Push(reg, turbine.URL(), in)
		},
		"nats": func(reg stream.Pushable, in stream.PushOption) func() error { return natspush.Start(reg, url, in) },
	} {
		t.Run(cluster, func(t *testing.T) {
			reg := breaker.NewRegistry(breaker.Timeout(0), breaker.ForceClosed(true))
			stopPushing, stopCalling := push(reg, stream.InCluster(cluster)), keepCalling(t, reg.Command("Get"), nil)
			awaitBusySeconds(t, dashboard, cluster, 2)
			successes := stopCalling()
			// Only the last report can have these.
			callTimes(t.Context(), reg.Command("Get"), 7, errors.New("down"))
			require.NoError(t, stopPushing())

			awaitRecorded(t, dashboard, cluster, successes+7)
			h := historyOf(t, dashboard, cluster)
			var failures int64
			for _, p := range h.Points {
				failures += p.Errors
			}
			assert.EqualValues(t, 7, failures)
			assert.Empty(t, h.Gaps)
		})
	}
}

func TestPusherThatMayOnlyPublishIsToldSoAndStillCounted(t *testing.T) {
	t.Parallel()
	url := startNATS(t, freeAddress(), server.Options{Users: []*server.User{
		{Username: "turbine", Password: secret},
		{Username: "job", Password: secret, Permissions: &server.Permissions{
			Publish:   &server.SubjectPermission{Allow: []string{"fusebox.fusebox.push.>"}},
			Subscribe: &server.SubjectPermission{Deny: []string{">"}},
		}},
	}}).ClientURL()
	as := func(user string) string { return strings.Replace(url, "//", "//"+user+":"+secret+"@", 1) }
	_, dashboard := startTiersOnNATS(t, as("turbine"))

	reg := breaker.NewRegistry(breaker.Timeout(0))
	var told testkit.Output
	stopPushing := natspush.Start(reg, as("job"), stream.InCluster("jobs"), stream.OnPushError(func(err error) { told.Logger().Warn("push", "error", err) }))
	stopCalling := keepCalling(t, reg.Command("Get"), nil)
	awaitBusySeconds(t, dashboard, "jobs", 3)
	const advice = "must be allowed to subscribe to _INBOX.>"
	testkit.Eventually(t, func(t *assert.CollectT) {
		assert.Contains(t, told.String(), advice)
		live := rollupOf(t, dashboard, "jobs")
		assert.EqualValues(t, 1, live.Hosts)
		assert.Positive(t, live.calls())
	})

	made := stopCalling()
	err := stopPushing()
	require.ErrorContains(t, err, advice, "it cannot know that its last calls arrived")
	assert.NotContains(t, err.Error()+told.String(), secret)
	awaitRecorded(t, dashboard, "jobs", made)
	assert.Empty(t, historyOf(t, dashboard, "jobs").Gaps)
}
