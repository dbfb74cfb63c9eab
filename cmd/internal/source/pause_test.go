package source

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/internal/push"
	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/metrics"
)

func TestReportThatHasWaitedThroughAPauseIsToBeSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewManager(aggregate.New(), Options{MaxPushers: 1})
		defer m.Close()
		send := func() error {
			return m.Push(push.Report{Cluster: "jobs", Instance: "job", Events: testkit.NativeEvents(&metrics.Snapshot{Hosts: 1})})
		}
		synctest.Sleep(time.Minute)
		assert.NoError(t, send())

		m.pauses.seenAt = m.pauses.seenAt.Add(-35 * time.Second)
		assert.ErrorIs(t, send(), ErrUnavailable)
		assert.ErrorIs(t, send(), ErrUnavailable)
		synctest.Sleep(time.Second)
		assert.NoError(t, send())
	})
}
