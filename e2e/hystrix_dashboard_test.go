package e2e

import (
	"bytes"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
)

// serveHystrixDashboard serves Netflix's own page, with a stream in place of its proxy.
func serveHystrixDashboard(t *testing.T, stream string) string {
	webapp, underscore := npmFile(t, "hystrix-dashboard/webapp"), npmFile(t, "underscore/underscore-umd-min.js")
	monitor, err := os.ReadFile(filepath.Join(webapp, "monitor/monitor.html"))
	require.NoError(t, err)
	origin, err := url.Parse(stream)
	require.NoError(t, err)

	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(webapp)))
	mux.Handle("/proxy.stream", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL = origin }})
	mux.HandleFunc("/cdn/", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, underscore) })
	mux.HandleFunc("/monitor/monitor.html", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(bytes.ReplaceAll(monitor, []byte(`src="//`), []byte(`src="/cdn/`)))
	})
	return serve(t, mux).URL + "/monitor/monitor.html?stream=turbine"
}

func TestOldHystrixDashboardDrawsTrueFigures(t *testing.T) {
	t.Parallel()
	pool := testkit.Series(m.Pool, "Users", m.Counts{m.Executed: 300})
	pool.Settings.Include(setting.Window, 10000)
	turbine := start(t, "turbine",
		serveStream(t, testkit.NewService(testkit.Command("Get", 10*ms, m.Counts{m.Success: 9900}), pool)),
		serveStream(t, testkit.NewService(testkit.Opened(testkit.Command("Get", time.Second, m.Counts{m.Failure: 100})), pool)))
	p := open(t, serveHystrixDashboard(t, turbine.URL()+"/turbine.stream"))

	p.shows("#CIRCUIT_Get_0 .errorPercentage .value", "1.0")
	p.shows("#CIRCUIT_Get_0 .ratePerSecond", "1,000.0")
	p.shows("#CIRCUIT_Get_0 .latencyMedian .value", "10")
	p.shows("#CIRCUIT_Get_0 .latencyMean .value", "19")
	p.says("#CIRCUIT_Get_0 .circuitStatus", `{"Closed":1,"Open":1}`)
	p.shows("#THREAD_POOL_Users_0 .ratePerSecond", "60.0")
}
