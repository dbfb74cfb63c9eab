package testkit

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/fusebox/fusebox/metrics"
)

// BusySnapshots returns one snapshot for each of some hosts, with figures like those of a service under
// load. They are the same in every run.
func BusySnapshots(hosts, commands int) []*metrics.Snapshot {
	random := rand.New(rand.NewPCG(1, 2))
	snapshots := make([]*metrics.Snapshot, hosts)
	for host := range snapshots {
		snapshots[host] = &metrics.Snapshot{Hosts: 1}
		for i := range commands {
			series := Command(fmt.Sprintf("Service%05dCommand", i), 0, metrics.Counts{
				metrics.Success: 50 + random.Int64N(2000), metrics.Failure: random.Int64N(25), metrics.Timeout: random.Int64N(25),
				metrics.PoolRejected: random.Int64N(25), metrics.BadRequest: random.Int64N(25), metrics.FallbackSuccess: random.Int64N(25),
			})
			var latency metrics.Recorder
			for range 200 {
				latency.Record(int64(float64(5000*(1+i%20))*math.Exp(0.7*random.NormFloat64())), 1)
			}
			series.Histogram = latency.Histogram()
			series.TotalLatency = series.Histogram
			snapshots[host].Series = append(snapshots[host].Series, series)
		}
	}
	return snapshots
}
