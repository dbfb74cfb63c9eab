package main

import (
	"slices"
	"strings"
	"time"
)

// These are the parts of the API's replies that the benchmarks read.

type commandReply struct {
	Name                    string
	Hosts, OpenHosts, Calls int64
	Latency                 struct{ P99Ms *float64 }
}

type clusterReply struct {
	Name                string
	Hosts, MissingHosts int64
	Commands            int
	Partial             bool
}

type clustersReply struct{ Clusters []clusterReply }

func (c clusterReply) isWhole() bool { return !c.Partial && c.MissingHosts == 0 }

type pointReply struct {
	Time          time.Time
	Calls, Errors float64
}

type spanReply struct {
	Start, End time.Time
	Instance   string
}

type historyReply struct {
	StepSeconds int64
	Points      []pointReply
	Gaps        []spanReply
	Problem     string
}

// hasGap reports whether a gap touches the Unix seconds from one up to another. Given a host, it leaves out
// the gaps that are about other hosts.
func (r *historyReply) hasGap(from, to int64, host string) bool {
	return slices.ContainsFunc(r.Gaps, func(gap spanReply) bool {
		isAboutAll := gap.Instance == "" || strings.Contains(gap.Instance, "/turbine.stream")
		return gap.Start.Unix() < to && gap.End.Unix() > from && (host == "" || isAboutAll || gap.Instance == host)
	})
}
