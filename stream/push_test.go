package stream_test

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

func TestPushPostsToTheTurbinesRouteWithItsLogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var network testkit.Network
		requests := make(chan string, 100)
		network.Serve(t, "turbine:80", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			user, _, _ := r.BasicAuth()
			body, _ := io.ReadAll(r.Body)
			assert.Contains(t, string(body), "event: fusebox")
			requests <- user + " " + r.Method + " " + r.URL.String()
			w.WriteHeader(http.StatusNoContent)
		}))
		stop := stream.Push(testkit.NewService(testkit.Command("Get", ms, m.Counts{})), "http://job:secret@turbine/prefix",
			stream.WithClient(network.Client()), stream.InCluster("jobs"), stream.AsInstance("job 1"))
		time.Sleep(1100 * ms)
		require.NoError(t, stop())
		require.Len(t, requests, 4)
		for range 3 {
			assert.Equal(t, "job POST /prefix/api/v1/push?cluster=jobs&instance=job+1", <-requests)
		}
		assert.Equal(t, "job POST /prefix/api/v1/push?cluster=jobs&instance=job+1&last=true", <-requests)
	})
}

func TestPushSaysWhyItFailsAndShowsNoPassword(t *testing.T) {
	for url, want := range map[string]string{
		"http://u:hunter2@turbine": "the turbine answered 403 Forbidden: pushing is off",
		"http://u:hunter2@gone":    "connection refused",
		"u:hunter2@turbine:80":     "give Push a URL such as",
	} {
		synctest.Test(t, func(t *testing.T) {
			var network testkit.Network
			network.Serve(t, "turbine:80", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "pushing is off", http.StatusForbidden) }))
			var heard []error
			stop := stream.Push(testkit.NewService(), url, stream.WithClient(network.Client()), stream.OnPushError(func(err error) { heard = append(heard, err) }))
			time.Sleep(5 * time.Second)
			err := stop()
			require.ErrorContains(t, err, want)
			assert.NotContains(t, err.Error(), "hunter2")
			require.Len(t, heard, 1)
			assert.ErrorContains(t, heard[0], want)
		})
	}
}
