package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fusebox/fusebox/internal/launch"
)

// start runs a program from the folder that this one is in.
func start(ctx context.Context, program string, args ...string) (*launch.Server, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return launch.Start(ctx, filepath.Join(filepath.Dir(self), program), launch.AnyPort, nil, args...)
}

// children is the programs that one measurement has started.
type children struct {
	all []*launch.Server
	// err is the first failure, after which nothing more is started.
	err     error
	folders []string
}

func (c *children) start(ctx context.Context, program string, args ...string) *launch.Server {
	server := new(launch.Server)
	if c.err != nil {
		return server
	}
	if program == "dashboard" && !slices.Contains(args, "--data") {
		args = append(args, "--data", c.folder())
	}
	if started, err := start(ctx, program, args...); err != nil {
		c.err = err
	} else {
		server, c.all = started, append(c.all, started)
	}
	return server
}

func (c *children) emit(ctx context.Context, f fleet) []string {
	emitter, targets, err := f.startEmitter(ctx)
	if c.err = cmp.Or(c.err, err); err == nil {
		c.all = append(c.all, emitter)
	}
	return targets
}

func (c *children) folder() string {
	folder, err := os.MkdirTemp("", "fusebox-bench")
	c.err, c.folders = cmp.Or(c.err, err), append(c.folders, folder)
	return folder
}

func (c *children) stop() {
	for _, server := range slices.Backward(c.all) {
		_ = server.Stop()
	}
	for _, folder := range c.folders {
		_ = os.RemoveAll(folder)
	}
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
