package source_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/cmd/internal/source"
	"github.com/fusebox/fusebox/internal/push"
	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/internal/wire"
	m "github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

func TestPushingInstance(t *testing.T) {
	inWorld(t, func(w *world) {
		tb := w.follow()
		require.NoError(w, tb.Push(push.Report{Cluster: "jobs", Instance: "silent", Events: testkit.NativeEvents(healthy(1).Snapshot())}))
		require.NoError(w, tb.Push(push.Report{Cluster: "jobs", Instance: "done", Last: true, Events: testkit.NativeEvents(healthy(10).Snapshot())}))
		jobs := tb.Cluster("jobs")
		assert.EqualValues(w, 11, calls(jobs))
		time.Sleep(11 * time.Second)
		assert.Zero(w, calls(jobs))
		require.Len(w, jobs.Instances(), 1)
		assert.Equal(w, aggregate.Stale, jobs.Instances()[0].State)
		time.Sleep(20 * time.Second)
		assert.Empty(w, tb.Clusters())
	})
}

func TestInstanceThatIsFollowedAndPushedCountsOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		reg := breaker.NewRegistry()
		reg.Command("Get")
		server := w.serve("a:1", reg)
		tb := w.follow("a:1")
		time.Sleep(200 * ms)
		stop := push.NewSender(reg, []stream.PushOption{}).Start(stream.DefaultInterval, func(_ context.Context, r push.Report) error { return tb.Push(r) })
		for i := range 40 {
			if i == 20 {
				require.NoError(w, server.Close())
			}
			time.Sleep(100 * ms)
			require.EqualValues(w, 1, tb.Cluster("default").Snapshot().Hosts)
		}
		require.NoError(w, stop())
	})
}

func TestJobThatEndedJustBeforeTheProgramStopsIsGivenOut(t *testing.T) {
	inWorld(t, func(w *world) {
		aggregator, reg := aggregate.New(), breaker.NewRegistry()
		var given []*m.Delta
		aggregator.OnDelta(func(_ string, d *m.Delta) { given = append(given, d) })
		sources := source.NewManager(aggregator, w.options())
		stop := push.NewSender(reg, []stream.PushOption{}).Start(stream.DefaultInterval, func(_ context.Context, r push.Report) error { return sources.Push(r) })
		_, _ = breaker.Do(w.Context(), reg.Command("Get"), func(context.Context) (int, error) { return 0, nil })
		time.Sleep(ms)
		require.NoError(w, stop())
		sources.Close()
		sums := m.SumDeltas(given, func(key m.Key, _ *m.Entry) bool { return key.Kind == m.Command })
		require.Len(w, sums, 1)
		assert.EqualValues(w, 1, sums[0].Counts.Calls())
	})
}

func report(instance string, calls int64) push.Report {
	return push.Report{Cluster: "jobs", Instance: instance, Events: testkit.NativeEvents(healthy(calls).Snapshot())}
}

func TestBadPushIsRefusedAndTheLastGoodOneStands(t *testing.T) {
	inWorld(t, func(w *world) {
		tb := w.follow()
		require.ErrorContains(w, tb.Push(report("", 1)), "name the instance")
		require.ErrorContains(w, tb.Push(report(strings.Repeat("x", 3000), 1)), "limits.nameBytes")
		assert.Empty(w, tb.Clusters())

		require.NoError(w, tb.Push(report("a", 7)))
		require.ErrorContains(w, tb.Push(push.Report{Cluster: "jobs", Instance: "a", Events: []byte("{}")}), "not an event in the native encoding")
		assert.EqualValues(w, 7, calls(tb.Cluster("jobs")))
		read, broken := tb.Events()
		assert.Equal(w, []int64{1, 1}, []int64{read, broken})
	})
}

func TestPusherThatHasExpiredFreesItsPlaceAndItsSeries(t *testing.T) {
	inWorld(t, func(w *world) {
		w.limits = wire.DefaultLimits()
		w.limits.Series = 3
		tb := w.follow()
		for _, name := range []string{"a", "b", "c"} {
			require.NoError(w, tb.Push(report(name, 1)))
		}
		require.ErrorContains(w, tb.Push(report("d", 10)), "limits.instances is 3")
		for range 7 {
			require.NoError(w, tb.Push(report("a", 1)), "one that is known is not held to the limit")
			time.Sleep(4500 * ms)
		}
		require.NoError(w, tb.Push(report("d", 10)))
		require.NoError(w, tb.Push(report("b", 100)))
		assert.EqualValues(w, 111, calls(tb.Cluster("jobs")))
	})
}

type oneID string

func (one oneID) Has(id string) bool { return id == string(one) }

func TestHandingOverForgetsTheOthersAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		tb := w.follow()
		require.NoError(w, errors.Join(tb.Push(report("a", 1)), tb.Push(report("b", 10))))
		tb.HandOverAllBut(oneID("push:a"))
		assert.EqualValues(w, 1, calls(tb.Cluster("jobs")))

		require.NoError(w, tb.Push(report("b", 20)))
		time.Sleep(time.Second)
		assert.EqualValues(w, 21, calls(tb.Cluster("jobs")), "the end of its first source does not remove its second")
	})
}
