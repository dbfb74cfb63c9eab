package api_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/discovery"
	"github.com/fusebox/fusebox/internal/api"
	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

func TestMain(main *testing.M) { testkit.Main(main) }

type turbine struct {
	*testing.T
	network testkit.Network
	fleet   *aggregate.Aggregator
	routes  http.Handler
}

func withTurbine(t *testing.T, targets []string, test func(*turbine)) {
	synctest.Test(t, func(t *testing.T) {
		tb := &turbine{T: t}
		tb.network.Serve(t, "a:1", stream.Handler(testkit.NewSource(
			testkit.Command("Get", 10*time.Millisecond, m.Counts{m.Success: 9900}), testkit.Command("Idle", 0, m.Counts{}))))
		tb.network.Serve(t, "b:1", stream.Handler(testkit.NewSource(
			testkit.Command("Get", time.Second, m.Counts{m.Failure: 100, m.OpenHosts: 1}))))
		tb.fleet = aggregate.New(tb.network.Client(), new(testkit.Output).Logger())
		defer tb.fleet.Close()
		var parsed []discovery.Target
		for _, text := range targets {
			target, err := discovery.ParseTarget(text)
			require.NoError(t, err)
			parsed = append(parsed, target)
		}
		tb.fleet.Update("command line", parsed, nil)
		tb.routes = api.New(tb.fleet)
		synctest.Wait()
		test(tb)
	})
}

func (tb *turbine) get(path string, wantStatus int) string {
	tb.Helper()
	recorder := httptest.NewRecorder()
	tb.routes.ServeHTTP(recorder, httptest.NewRequestWithContext(tb.Context(), http.MethodGet, path, nil))
	require.Equal(tb, wantStatus, recorder.Code, recorder.Body.String())
	return recorder.Body.String()
}

func TestRepliesMatchTheirGoldenFiles(t *testing.T) {
	withTurbine(t, []string{"a:1", "b:1", "gone:1"}, func(tb *turbine) {
		for file, path := range map[string]string{
			"clusters": "/api/v1/clusters?", "commands": "/api/v1/clusters/default/commands?", "instances": "/api/v1/clusters/default/instances?",
		} {
			testkit.Golden(tb, "api/"+file+".json", tb.get(path+"&pretty", http.StatusOK))
		}
	})
}

func TestListsAreNeverNull(t *testing.T) {
	withTurbine(t, nil, func(tb *turbine) {
		assert.Contains(tb, tb.get("/api/v1/clusters", http.StatusOK), `"clusters":[]`)
		assert.JSONEq(tb, `{"status":"ok"}`, tb.get("/healthz", http.StatusOK))
	})
	withTurbine(t, []string{"gone:1"}, func(tb *turbine) {
		assert.Contains(tb, tb.get("/api/v1/clusters/default/commands", http.StatusOK), `"commands":[]`)
	})
}

func TestUnknownClusterIsAJSONErrorThatListsTheKnownOnes(t *testing.T) {
	withTurbine(t, []string{"east=a:1", "订单 #1%=b:1"}, func(tb *turbine) {
		for _, path := range []string{"/turbine.stream?cluster=north", "/api/v1/clusters/north/commands", "/api/v1/clusters/north/instances"} {
			assert.JSONEq(tb, `{"message":"no cluster named \"north\"; the clusters are east, 订单 #1%"}`, tb.get(path, http.StatusNotFound))
		}
		assert.Contains(tb, tb.get("/api/v1/clusters/%E8%AE%A2%E5%8D%95%20%231%25/commands", http.StatusOK), `"Get"`)
	})
}

func TestRollupStreamEndsWithItsCluster(t *testing.T) {
	withTurbine(t, []string{"shop=a:1", "shop=b:1"}, func(tb *turbine) {
		tb.network.Serve(tb, "turbine:80", tb.routes)
		response, err := tb.network.Client().Get("http://turbine/turbine.stream?cluster=shop")
		require.NoError(tb, err)
		defer func() { _ = response.Body.Close() }()
		time.AfterFunc(time.Second, func() { tb.fleet.Update("command line", nil, nil) })
		text, err := io.ReadAll(response.Body)
		require.NoError(tb, err)
		assert.Contains(tb, string(text), `"requestCount":10000`)
	})
}
