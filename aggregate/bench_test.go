package aggregate_test

import (
	"fmt"
	"testing"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/internal/testkit"
)

func BenchmarkRollup(b *testing.B) {
	for _, hosts := range []int{500, 5000} {
		b.Run(fmt.Sprint(hosts, "x20"), func(b *testing.B) {
			all := sources{}
			for i, snapshot := range testkit.BusySnapshots(hosts, 20) {
				source := service(fmt.Sprint(i), 0)
				source.snapshot = *snapshot
				all[fmt.Sprint("host", i)] = source
			}
			cluster := aggregate.New().Update("shop", all, nil)
			b.ReportAllocs()
			for b.Loop() {
				cluster.Notify()
				cluster.Snapshot()
			}
		})
	}
}
