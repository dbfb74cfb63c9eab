package history

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fusebox/fusebox/cmd/internal/history/span"
	"github.com/fusebox/fusebox/metrics"
)

// A host is slow if its mean is twice that of the others, and more by slowMargin microseconds, for
// slowSeconds of its seconds in a row and over slowCalls calls. Any less happens by chance.
const (
	slowMargin  = 2000
	slowSeconds = 5
	slowCalls   = 20
	// steadyCalls is how many calls make a second's mean worth ranking hosts by.
	steadyCalls = 10
	// A run of slow seconds ends if the host makes no call for this long.
	slowRunTimeout = minute
)

// slowRuns has, for each instance of one command, its present run of slow seconds.
type slowRuns map[string]*slowRun

type slowRun struct {
	seconds, calls, newest int64
	// unrecorded is the run's seconds until it is long enough to count.
	unrecorded []Point
}

// judge takes one second of a command. It returns a point for each second in which a host has now turned
// out to be slow, which adds to the point that has that second's calls.
func (runs slowRuns) judge(second int64, sum *metrics.Sum) (points []Point) {
	slow, compared := slowHosts(sum)
	for i := range sum.Hosts {
		host := &sum.Hosts[i]
		run := runs[host.Instance]
		// A second's deltas may come apart, and then some have too few calls to judge by.
		continues := run != nil && host.Timed > 0 && (!compared || second == run.newest)
		switch {
		case continues || slices.Contains(slow, host):
			if run == nil {
				run = &slowRun{newest: second - 1}
				runs[host.Instance] = run
			}
			points = append(points, run.add(second, host, compared)...)
		case run != nil && host.Timed > 0:
			delete(runs, host.Instance)
		}
	}
	maps.DeleteFunc(runs, func(_ string, run *slowRun) bool { return run.newest < second-slowRunTimeout })
	return points
}

func (run *slowRun) add(second int64, host *metrics.HostFigures, compared bool) (points []Point) {
	if !compared && second != run.newest {
		return nil
	}
	run.seconds += metrics.Flag(second != run.newest)
	run.calls, run.newest = run.calls+host.Timed, second
	listed := Host{HostFigures: *host, Slow: span.Of(second, second+1)}
	if host.Errors > 0 {
		listed.HostFigures = metrics.HostFigures{Instance: host.Instance} // It is listed for its errors already.
	}
	run.unrecorded = append(run.unrecorded, Point{Start: second, Seconds: listed.Slow, hosts: []Host{listed}})
	if run.seconds >= slowSeconds && run.calls >= slowCalls {
		points, run.unrecorded = run.unrecorded, nil
	}
	return points
}

// slowHosts returns the hosts that look slow in one second, and whether there were others to compare with.
func slowHosts(sum *metrics.Sum) (slow []*metrics.HostFigures, compared bool) {
	if len(sum.Hosts) < 2 {
		return nil, false
	}
	mean, _ := sum.Histogram.Mean()
	all := metrics.HostFigures{Timed: sum.Histogram.Count(), TotalTime: int64(mean * float64(sum.Histogram.Count()))}
	var hosts []*metrics.HostFigures
	for i := range sum.Hosts {
		host := &sum.Hosts[i]
		// A host that fails at once would make the healthy ones look slow.
		if 2*host.Errors > host.Calls && float64(host.Mean()) < mean {
			all = without(all, host)
		} else if host.Timed > 0 {
			hosts = append(hosts, host)
		}
	}
	slices.SortFunc(hosts, func(a, b *metrics.HostFigures) int { return cmp.Compare(b.Mean(), a.Mean()) })
	faster, excluded := all, 0
	for _, host := range hosts[:min(len(hosts), metrics.MaxSlowHosts)] {
		for ; excluded < len(hosts) && 4*hosts[excluded].Mean() >= 3*host.Mean(); excluded++ {
			faster = without(faster, hosts[excluded])
		}
		// Hosts that are about as slow are not among the others, or three slow hosts of five would hide each
		// other. With few calls, though, the hosts that remain are only the lucky ones.
		others := without(all, host)
		if host.Timed >= steadyCalls && faster.Timed >= all.Timed/4 {
			others = faster
		}
		threshold := max(2*others.Mean(), others.Mean()+slowMargin)
		if others.Timed > 0 && host.Mean() >= threshold && meanWithoutLongest(host, &sum.Histogram) >= threshold {
			slow = append(slow, host)
		}
	}
	return slow, true
}

func without(all metrics.HostFigures, host *metrics.HostFigures) metrics.HostFigures {
	return metrics.HostFigures{Timed: all.Timed - host.Timed, TotalTime: all.TotalTime - host.TotalTime}
}

// meanWithoutLongest leaves out the longest call that can have been the host's, since one stray call
// can double a mean. With very few calls it is the length of the run that rules out chance.
func meanWithoutLongest(host *metrics.HostFigures, all *metrics.Histogram) int64 {
	const fewestCalls = 4
	if host.Timed < fewestCalls {
		return host.Mean()
	}
	var longest int64
	for value := range all.Values() {
		if value > host.TotalTime {
			break
		}
		longest = value
	}
	return (host.TotalTime - longest) / (host.Timed - 1)
}
