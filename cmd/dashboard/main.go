// Command dashboard shows every circuit breaker of a fleet, live, in a browser.
package main

import (
	"context"
	"io"
	"net/http"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/internal/api"
	"github.com/fusebox/fusebox/internal/program"
	"github.com/fusebox/fusebox/web"
)

var about = program.About{
	Name: "dashboard",
	Description: "Show circuit state, error percentages and latency, live, for the clusters of a turbine " +
		"or for streams given directly.\n\nExamples:\n\n  dashboard localhost:8080\n  dashboard --turbine http://localhost:8989",
	DefaultListen: "127.0.0.1:7979",
}

func main() { program.Main(about.Name, run) }

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var flags struct {
		program.Flags
		Turbine []string `sep:"none" placeholder:"URL" help:"Base URL of a turbine, all of whose clusters are shown. Repeat it for turbines that follow different instances."`
	}
	if err := program.Parse(about, &flags, args, stdout); err != nil {
		return err
	}
	return program.Serve(ctx, &flags.Flags, flags.Turbine, stderr, func(fleet *aggregate.Aggregator) http.Handler {
		router := api.New(fleet)
		web.Mount(router, fleet)
		return router
	})
}
