package aggregate_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fusebox/fusebox/aggregate"
	m "github.com/fusebox/fusebox/metrics"
)

// letters is a set of ids of one letter each.
type letters string

func (l letters) Has(id string) bool { return strings.Contains(string(l), id) }

func remote(local letters, shop aggregate.RemoteCluster) *aggregate.Remote {
	return &aggregate.Remote{Origin: "fleet", LocalIDs: local, Clusters: map[string]aggregate.RemoteCluster{"shop": shop}}
}

func rollups(all ...*m.Snapshot) aggregate.RemoteCluster {
	return aggregate.RemoteCluster{Rollups: all}
}

func ownShare(a *aggregate.Aggregator) aggregate.Share {
	return a.Shares(func(string) bool { return true })[0]
}

// claimsOf returns what another aggregator would claim for some sources.
func claimsOf(all sources) []aggregate.Claims {
	other := aggregate.New()
	other.SetRemote(remote("wxyz", rollups()))
	other.Update("shop", all, nil)
	return []aggregate.Claims{ownShare(other).Claims()}
}

func TestInstanceThatBecomesRemoteNeverCountsTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		aggregator := aggregate.New()
		aggregator.SetRemote(remote("ab", rollups(figures(1, 100))))
		cluster := aggregator.Update("shop", sources{"a": service("x", 1), "b": service("y", 10)}, nil)
		assert.Equal(t, totals{111, 3, 0, false}, totalsOf(cluster.Snapshot()))

		aggregator.SetRemote(remote("a", rollups(figures(2, 110))))
		assert.Equal(t, totals{111, 3, 0, false}, totalsOf(cluster.Snapshot()))
		assert.Equal(t, totals{1, 1, 0, false}, totalsOf(&ownShare(aggregator).Report(m.Position{}, m.UpToNow).Snapshot))

		hole := remote("a", aggregate.RemoteCluster{MissingHosts: 2})
		hole.Gap = "a share is missing"
		aggregator.SetRemote(hole)
		assert.Equal(t, totals{1, 1, 2, true}, totalsOf(cluster.Snapshot()))
		assert.Equal(t, hole.Gap, aggregator.Gap())
	})
}

func TestOnlyARemoteChangeOfStateWakesReaders(t *testing.T) {
	aggregator := aggregate.New()
	aggregator.SetRemote(remote("", rollups(figures(1, 1))))
	cluster := aggregator.Cluster("shop")
	changed, localChanged := cluster.Changed(), aggregator.LocalChanged()
	aggregator.SetRemote(remote("", rollups(figures(1, 2))))
	assert.False(t, isClosed(changed))

	opened := figures(1, 2)
	opened.Series[0].Levels.OpenHosts = 1
	aggregator.SetRemote(remote("", rollups(opened)))
	assert.True(t, isClosed(changed))
	assert.False(t, isClosed(localChanged), "or aggregators would wake each other for ever")

	aggregator.SetRemote(&aggregate.Remote{LocalIDs: letters("")})
	assert.Error(t, cluster.Context().Err(), "nobody has the cluster")
}

func TestPushWaitsForNewsOfItsStreamElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		aggregator, shared := aggregate.New(), remote("abc", rollups())
		shared.ClaimDelay, shared.Claims = time.Second, claimsOf(sources{"x": service("followed elsewhere", 0)})
		aggregator.SetRemote(shared)
		alsoPushes := with(service("followed here", 100), func(s *aggregate.Status) { s.AlsoPushes = true })
		cluster := aggregator.Update("shop", sources{"a": pusher("followed elsewhere", 1), "b": pusher("only pushes", 10), "c": alsoPushes}, nil)
		assert.Equal(t, totals{0, 0, 2, false}, totalsOf(cluster.Snapshot()))
		assert.Len(t, ownShare(aggregator).Claims(), 3, "the others hear of it before it counts")
		time.Sleep(time.Second)
		assert.Equal(t, totals{110, 2, 0, false}, totalsOf(cluster.Snapshot()))

		later := *shared
		later.Claims = claimsOf(sources{"x": service("followed elsewhere", 0), "y": service("only pushes", 0)})
		aggregator.SetRemote(&later)
		assert.Equal(t, totals{100, 1, 0, false}, totalsOf(cluster.Snapshot()))
	})
}
