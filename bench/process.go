package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fusebox/fusebox/internal/launch"
)

// cpuTime adds up a process's threads. Linux counts them in nanoseconds, and the process
// itself only in ticks of 10 ms.
func cpuTime(pid int) (total time.Duration, err error) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	if len(threads) == 0 {
		return 0, fmt.Errorf("no CPU times for process %d; this benchmark needs Linux", pid)
	}
	for _, thread := range threads {
		stat, err := os.ReadFile(thread)
		if err != nil {
			return 0, err
		}
		var ran time.Duration
		if _, err := fmt.Sscan(string(stat), &ran); err != nil {
			return 0, err
		}
		total += ran
	}
	return total, nil
}

// peakMemory returns the most resident memory that a process has had, in bytes.
func peakMemory(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	return 1024 * kibibytes, err
}

// cpuShares returns the share of a core that each program uses over a while.
func cpuShares(over time.Duration, servers ...*launch.Server) (shares []float64, err error) {
	shares = make([]float64, len(servers))
	for _, sign := range []float64{-1, 1} {
		for i, server := range servers {
			used, readErr := cpuTime(server.Process.Pid)
			shares[i], err = shares[i]+sign*float64(used)/float64(over), cmp.Or(err, readErr)
		}
		if sign < 0 {
			time.Sleep(over)
		}
	}
	return shares, err
}
