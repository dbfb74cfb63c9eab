package breakerprom_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/breakerprom"
)

func scrape(gatherer prometheus.Gatherer) string {
	recorder := httptest.NewRecorder()
	promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{}).ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/", nil))
	return recorder.Body.String()
}

func TestCountersOutliveTheWindowAndUnknownsAreAbsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg, gatherer := breaker.NewRegistry(), prometheus.NewPedanticRegistry()
		gatherer.MustRegister(breakerprom.NewCollector(reg))
		reg.Command("odd\"\n\xff")
		for _, err := range []error{nil, nil, nil, errors.New("down")} {
			_, _ = breaker.Do(t.Context(), reg.Command("Get"), func(context.Context) (int, error) {
				time.Sleep(20 * time.Millisecond)
				return 0, err
			})
		}
		assert.Subset(t, strings.Split(scrape(gatherer), "\n"), []string{
			`fusebox_command_error_ratio{command="Get"} 0.25`,
			`fusebox_command_latency_seconds{command="Get",percentile="99"} 0.02`,
			`fusebox_command_fallbacks_total{command="Get",outcome="missing"} 1`,
			`fusebox_pool_max_calls{pool="Get"} 1024`,
			`fusebox_command_open_hosts{command="odd\"\n\\xff"} 0`,
		})
		problems, err := testutil.GatherAndLint(gatherer)
		require.NoError(t, err)
		assert.Empty(t, problems)

		time.Sleep(time.Minute)
		assert.Contains(t, scrape(gatherer), `fusebox_command_calls_total{command="Get",outcome="success"} 3`)
		assert.NotContains(t, scrape(gatherer), "latency")
	})
}

func ExampleNewCollector() {
	reg := breaker.NewRegistry()
	gatherer := prometheus.NewRegistry() // or prometheus.DefaultRegisterer
	gatherer.MustRegister(breakerprom.NewCollector(reg))

	reg.Command("Charge", breaker.ForceOpen(true))
	for line := range strings.Lines(scrape(gatherer)) {
		if strings.HasPrefix(line, "fusebox_command_open_hosts") {
			fmt.Print(line)
		}
	}
	// Output: fusebox_command_open_hosts{command="Charge"} 1
}
