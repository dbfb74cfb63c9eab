package api_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/cmd/internal/api"
	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
)

// recordIncident gives history two seconds of a command on two hosts, one of which fails and opens.
func (tb *turbine) recordIncident(cluster, command string) {
	hosts := []m.Series{testkit.Command(command, 10*time.Millisecond, m.Counts{m.Success: 990}), testkit.Command(command, time.Second, m.Counts{m.Failure: 10})}
	for second := range 2 {
		for i, instance := range []string{"http://a:1/hystrix.stream", "http://b:1/hystrix.stream"} {
			var entries m.DeltaBuilder
			entries.Add(hosts[i].Key, m.Entry{Tally: hosts[i].Tally()})
			from := time.Now().UnixMicro()
			d := &m.Delta{Second: time.Now().Unix(), Covers: []m.Cover{{Origin: uint64(i), Instance: instance, From: from, To: from + m.MicrosPerSecond}}}
			if i == 1 {
				d.Transitions = []m.Transition{{Command: command, Open: second == 0, At: time.Now().Add(time.Millisecond)}}
			}
			tb.server.History.Add(cluster, entries.Finish(d))
		}
		synctest.Sleep(time.Second) // The services' frames are due at the same instant, and decide which seconds are complete.
		tb.server.History.Record(time.Now(), tb.server.Aggregator.Rollups())
	}
}

func TestHistoryAnswersForAClusterThatIsNoLongerLive(t *testing.T) {
	withTurbine(t, []string{"live=a:1"}, func(tb *turbine) {
		tb.recordIncident("Gone", "Put")
		assert.Contains(tb, tb.get("/api/v1/clusters", http.StatusOK), `"pastClusters":["Gone"]`)
		assert.JSONEq(tb, `{"clusters":[{"name":"Gone","commands":[{"name":"Put","first":"2000-01-01T00:00:00Z","last":"2000-01-01T00:00:01Z"}]}]}`,
			tb.get("/api/v1/history/catalog?cluster=Gone", http.StatusOK))
		for _, name := range []string{"Gone", "gone"} {
			var reply api.History
			require.NoError(tb, json.Unmarshal([]byte(tb.get("/api/v1/clusters/"+name+"/history?command=Put", http.StatusOK)), &reply))
			require.Len(tb, reply.Points, 2)
			assert.Equal(tb, map[string]float64{"success": 990, "failure": 10}, reply.Points[0].Counts)
			assert.Nil(tb, reply.Points[0].Distribution)
		}
		assert.Contains(tb, tb.get("/api/v1/clusters/never/history?command=Put", http.StatusNotFound), "no cluster named")
	})
}

func TestTransitionsArePagedAndFiltered(t *testing.T) {
	withTurbine(t, nil, func(tb *turbine) {
		tb.recordIncident("shop", "Get")
		opens := func(query string) (open []bool, next string) {
			var reply api.Transitions
			require.NoError(tb, json.Unmarshal([]byte(tb.get("/api/v1/clusters/shop/transitions?"+query, http.StatusOK)), &reply))
			for _, transition := range reply.Transitions {
				open = append(open, transition.Open)
			}
			assert.Equal(tb, reply.More, reply.Next != "")
			return open, reply.Next
		}
		_, next := opens("limit=1")
		for query, want := range map[string][]bool{
			"limit=1": {false}, "limit=1&cursor=" + next: {true}, "open=true": {true}, "open=false": {false}, "command=Put": nil,
			"instance=b": nil, "instance=" + url.QueryEscape("http://b:1/hystrix.stream"): {false, true},
		} {
			got, _ := opens(query)
			assert.Equal(tb, want, got, query)
		}
	})
}

func TestCSVKeepsItsColumnsAndNamesStayText(t *testing.T) {
	withTurbine(t, nil, func(tb *turbine) {
		tb.recordIncident("+shop", "=Get")
		assert.Equal(tb, "time,cluster,command,seconds,openSeconds,calls,errors,callsPerSecond,errorPercent,meanMs,p50Ms,p90Ms,p99Ms,maxMs,"+
			"exact,hosts,openHosts,missingHosts,worstHost,slowestHost,stepSeconds,partial,estimated\n"+
			"2000-01-01T00:00:00Z,'+shop,'=Get,2,2,2000,20,1000,1,19.9,10,10,10,1000,true,2,1,0,http://b:1/hystrix.stream,,10,false,false\n",
			tb.get("/api/v1/clusters/+shop/history.csv?command=%3DGet&from=1h", http.StatusOK))
	})
}
