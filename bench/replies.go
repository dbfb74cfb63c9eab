package main

// These are the parts of the API's replies that the benchmarks read.

type commandReply struct {
	Name                    string
	Hosts, OpenHosts, Calls int64
	Latency                 struct{ P99Ms *float64 }
}

type clustersReply struct {
	Clusters []struct {
		Hosts, MissingHosts int64
		Commands            int
		Partial             bool
	}
}
