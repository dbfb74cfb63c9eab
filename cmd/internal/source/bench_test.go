package source_test

import (
	"fmt"
	"testing"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/cmd/internal/source"
	"github.com/fusebox/fusebox/internal/push"
	"github.com/fusebox/fusebox/internal/testkit"
)

// BenchmarkPush takes a report of 20 commands from one of 500 instances.
func BenchmarkPush(b *testing.B) {
	var reports []push.Report
	for i, snapshot := range testkit.BusySnapshots(500, 20) {
		reports = append(reports, push.Report{Cluster: "jobs", Instance: fmt.Sprint(i), Events: testkit.NativeEvents(snapshot)})
	}
	sources := source.NewManager(aggregate.New(), source.Options{})
	defer sources.Close()
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if err := sources.Push(reports[i%len(reports)]); err != nil {
			b.Fatal(err)
		}
	}
}
