package aggregate_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
)

func TestMain(main *testing.M) { testkit.Main(main) }

const ms = time.Millisecond

// fake is a source whose status a test sets. It is its own figures.
type fake struct {
	status   aggregate.Status
	snapshot m.Snapshot
	asked    int
}

func (f *fake) Status() aggregate.Status {
	f.asked++
	return f.status
}

func (f *fake) AddTo(merger *m.Merger)      { merger.Add(&f.snapshot) }
func (*fake) Series(m.Key) (m.Series, bool) { return m.Series{}, false }

func figures(hosts, calls int64) *m.Snapshot {
	return &m.Snapshot{Hosts: hosts, Series: []m.Series{testkit.Command("Get", ms, m.Counts{m.Success: calls})}}
}

func service(origin string, calls int64) *fake {
	f := &fake{snapshot: *figures(1, calls)}
	f.status = aggregate.Status{State: aggregate.Up, Figures: f, Since: time.Now(), LastHeard: time.Now(), Origin: origin, Hosts: 1, ExpectedHosts: 1}
	return f
}

func pusher(origin string, calls int64) *fake {
	f := service(origin, calls)
	f.status.Secondary = true
	return f
}

func turbine(origin string, hosts, calls int64) *fake {
	f := service(origin, calls)
	f.snapshot.Hosts, f.status.Hosts, f.status.ExpectedHosts = hosts, hosts, hosts
	f.status.IsRollup, f.status.Via = true, map[string]int64{origin: 0}
	return f
}

func with(f *fake, change func(*aggregate.Status)) *fake {
	change(&f.status)
	return f
}

func down(s *aggregate.Status) { s.State = aggregate.Down }

type sources = map[string]aggregate.Source

type totals struct {
	calls, hosts, missing int64
	partial               bool
}

func totalsOf(rollup *m.Snapshot) totals {
	t := totals{hosts: rollup.Hosts, missing: rollup.MissingHosts, partial: rollup.Partial}
	if series := rollup.Find(m.Command, "Get"); series != nil {
		t.calls = series.Counts.Calls()
	}
	return t
}

func isClosed(changed <-chan struct{}) bool {
	select {
	case <-changed:
		return true
	default:
		return false
	}
}

func TestWhoCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stale := func(s *aggregate.Status) { s.State = aggregate.Stale }
		partial := func(s *aggregate.Status) { s.Partial = true }
		paused := func(s *aggregate.Status) { s.LastHeard = s.LastHeard.Add(-2 * time.Second) }
		for name, c := range map[string]struct {
			a, b *fake
			want totals
		}{
			"two services add up":                          {service("x", 1), service("y", 10), totals{11, 2, 0, false}},
			"one that is stale is missing":                 {service("x", 1), with(service("y", 10), stale), totals{1, 1, 1, false}},
			"a turbine that is down is all of its hosts":   {service("x", 1), with(turbine("y", 5, 10), down), totals{1, 1, 5, true}},
			"a stream hides the push of the same service":  {pusher("x", 1), service("x", 10), totals{10, 1, 0, false}},
			"the push counts while the stream is down":     {pusher("x", 1), with(service("x", 10), down), totals{1, 1, 1, false}},
			"one service under two addresses counts once":  {service("x", 1), service("x", 1), totals{1, 1, 0, false}},
			"and is not missing while one of them works":   {with(service("x", 1), down), service("x", 10), totals{10, 1, 0, false}},
			"sources without an origin are not the same":   {pusher("", 1), service("", 10), totals{11, 2, 0, false}},
			"different turbines add up":                    {turbine("x", 2, 1), turbine("y", 3, 10), totals{11, 5, 0, false}},
			"of one fleet, the turbine with more hosts":    {turbine("x", 2, 1), turbine("x", 3, 10), totals{10, 3, 0, false}},
			"but first the one that is whole":              {with(turbine("x", 3, 1), partial), turbine("x", 2, 10), totals{10, 2, 0, false}},
			"and before that the one heard of late":        {with(turbine("x", 3, 1), paused), with(turbine("x", 2, 10), partial), totals{10, 2, 0, false}},
			"nothing is missing while another stands in":   {with(turbine("x", 3, 1), down), turbine("x", 3, 10), totals{10, 3, 0, false}},
			"a fleet that is wholly down is missing once":  {with(turbine("x", 3, 1), down), with(turbine("x", 3, 10), down), totals{0, 0, 3, true}},
			"an origin known in part equals the whole one": {turbine("fleet/", 2, 1), turbine("fleet/7", 3, 10), totals{10, 3, 0, false}},
		} {
			cluster := aggregate.New().Update("shop", sources{"a": c.a, "b": c.b}, nil)
			assert.Equal(t, c.want, totalsOf(cluster.Snapshot()), name)
		}
	})
}

func TestRollupThatLeadsBackHereIsLeftOutAndStillNamed(t *testing.T) {
	aggregator := aggregate.New()
	cluster := aggregator.Update("shop", sources{"a": service("x", 1)}, nil)
	own, other := cluster.Snapshot().Origin, turbine("other", 2, 10)
	other.status.Via[own], other.status.Via["long gone"] = 1, 16
	aggregator.Update("shop", sources{"b": other}, nil)

	assert.Equal(t, totals{1, 1, 1, false}, totalsOf(cluster.Snapshot()))
	assert.Equal(t, map[string]int64{own: 0, "other": 1}, cluster.Snapshot().Via)
	assert.ErrorContains(t, cluster.Instances()[1].Problem, "lists itself")
}

func TestOneRollupServesAllWhoAskUntilItIsOldOrASourceChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := service("x", 1)
		cluster := aggregate.New().Update("shop", sources{"a": source}, nil)
		time.Sleep(time.Minute)
		assert.Zero(t, source.asked, "nobody has looked")

		first, changed := cluster.Snapshot(), cluster.Changed()
		time.Sleep(99 * ms)
		assert.Same(t, first, cluster.Snapshot())
		time.Sleep(ms)
		second := cluster.Snapshot()
		assert.NotSame(t, first, second)
		assert.False(t, isClosed(changed))
		cluster.Notify()
		assert.True(t, isClosed(changed))
		assert.NotSame(t, second, cluster.Snapshot())
	})
}

func TestClusterEndsWithItsLastInstanceUnlessItIsPermanent(t *testing.T) {
	aggregator := aggregate.New("permanent")
	for name, lasts := range map[string]bool{"permanent": true, "shop": false} {
		cluster := aggregator.Update(name, sources{"a": service("x", 1)}, nil)
		assert.Same(t, cluster, aggregator.Update(name, sources{"b": service("y", 1)}, []string{"a"}))
		aggregator.Update(name, nil, []string{"b"})
		assert.Equal(t, lasts, cluster.Context().Err() == nil)
		assert.Equal(t, lasts, aggregator.Rollups()[name] != nil)
	}
}
