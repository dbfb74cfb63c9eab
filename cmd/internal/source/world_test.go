package source_test

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/cmd/internal/discovery"
	"github.com/fusebox/fusebox/cmd/internal/source"
	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/internal/wire"
	m "github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

func TestMain(main *testing.M) { testkit.Main(main) }

const ms = time.Millisecond

// world is services and aggregators on an in-memory network, in a synctest bubble.
type world struct {
	*testing.T
	network testkit.Network
	log     testkit.Output
	limits  *wire.Limits
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) { test(&world{T: t}) })
}

func (w *world) serve(address string, service stream.Snapshotter) *http.Server {
	if cluster, ok := service.(*aggregate.Cluster); ok {
		service = cluster.Log()
	}
	return w.network.Serve(w, address, stream.Handler(service))
}

// serveText sends some text and then keeps the connection open.
func (w *world) serveText(address, text string) {
	w.network.Serve(w, address, http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		out.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(out, text)
		_ = http.NewResponseController(out).Flush()
		<-r.Context().Done()
	}))
}

func (w *world) targets(texts ...string) (targets []discovery.Target) {
	for _, text := range texts {
		target, err := discovery.ParseTarget(text)
		require.NoError(w, err)
		targets = append(targets, target)
	}
	return targets
}

// turbine is an aggregator and the sources that feed it.
type turbine struct {
	*aggregate.Aggregator
	*source.Manager
}

func (w *world) options() source.Options {
	return source.Options{Client: w.network.Client(), Log: w.log.Logger(), Limits: w.limits, MaxPushers: 3}
}

func (w *world) follow(targets ...string) turbine {
	aggregator := aggregate.New()
	sources := source.NewManager(aggregator, w.options())
	w.Cleanup(sources.Close)
	sources.SetTargets(discovery.NewList(w.targets(targets...)...))
	synctest.Wait()
	return turbine{aggregator, sources}
}

func (w *world) cluster(targets ...string) *aggregate.Cluster {
	return w.follow(targets...).Cluster("default")
}

func healthy(calls int64) *testkit.Service {
	return testkit.NewService(testkit.Command("Get", 10*ms, m.Counts{m.Success: calls}))
}

func calls(cluster *aggregate.Cluster) int64 {
	if series := cluster.Snapshot().Find(m.Command, "Get"); series != nil {
		return series.Counts.Calls()
	}
	return 0
}
