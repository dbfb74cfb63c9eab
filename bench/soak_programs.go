package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync"

	"github.com/fusebox/fusebox/internal/launch"
)

// program is a server that can be started again as it was.
type program struct {
	*launch.Server
	group *launch.Group
	name  string
	args  []string
}

func (p *program) startAgain(ctx context.Context) error {
	p.Server = p.group.StartAt(ctx, p.name, p.Address, p.args...)
	return p.group.Err
}

// deployment is three turbines that share a fleet on NATS, and two dashboards. A restart would hide a leak, so
// the first turbine and steadyDashboard, which follows it, run throughout. The other dashboard follows the others.
type deployment struct {
	targetsFile                      string
	nats, steadyDashboard, dashboard *program
	turbines                         []*program

	// outage is locked from when a turbine or NATS fails until the fleet is whole again. It guards their servers.
	outage sync.RWMutex
}

func deploy(ctx context.Context, g *launch.Group) (*deployment, error) {
	start := func(name string, args ...string) *program {
		return &program{g.Start(ctx, name, args...), g, name, args}
	}
	d := &deployment{targetsFile: filepath.Join(g.Folder(), "targets")}
	g.Err = cmp.Or(g.Err, os.WriteFile(d.targetsFile, []byte(noTargets), 0o600))
	d.nats = start("natsd")
	for range 3 {
		d.turbines = append(d.turbines, start("turbine", "--targets", d.targetsFile, "--nats", d.natsURL(), "--accept-push"))
	}
	d.steadyDashboard = start("dashboard", "--data", g.Folder(), "--turbine", d.turbines[0].URL())
	d.dashboard = start("dashboard", "--data", g.Folder(), "--turbine", d.turbines[1].URL(), "--turbine", d.turbines[2].URL())
	return d, g.Err
}

func (d *deployment) natsURL() string { return "nats://" + d.nats.Address }
