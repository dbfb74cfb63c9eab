package launch

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// Group is programs that are started from this one's folder, and stopped together.
type Group struct {
	Output io.Writer
	// Err is the first failure, after which nothing more is started.
	Err     error
	servers []*Server
	folders []string
}

// Start runs a program on a free port. After a failure it returns a server that is not running.
func (g *Group) Start(ctx context.Context, name string, args ...string) *Server {
	return g.StartAt(ctx, name, AnyPort, args...)
}

// StartAt is [Group.Start] on a given address.
func (g *Group) StartAt(ctx context.Context, name, address string, args ...string) *Server {
	self, err := os.Executable()
	g.Err = cmp.Or(g.Err, err)
	if g.Err != nil {
		return new(Server)
	}
	server, err := Start(ctx, filepath.Join(filepath.Dir(self), name), address, g.Output, args...)
	g.Err = err
	if err != nil {
		return new(Server)
	}
	g.servers = append(g.servers, server)
	return server
}

// Folder returns a temporary folder that lasts until Stop.
func (g *Group) Folder() string {
	folder, err := os.MkdirTemp("", "fusebox")
	g.Err, g.folders = cmp.Or(g.Err, err), append(g.folders, folder)
	return folder
}

// Stop stops the programs, the last first.
func (g *Group) Stop() {
	for _, server := range slices.Backward(g.servers) {
		_ = server.Stop()
	}
	for _, folder := range g.folders {
		_ = os.RemoveAll(folder)
	}
}
