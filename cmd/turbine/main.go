// Command turbine merges the streams of many instances into one for each cluster.
package main

import (
	"context"
	"io"
	"net/http"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/internal/api"
	"github.com/fusebox/fusebox/internal/program"
)

var about = program.About{
	Name: "turbine",
	Description: "Merge the circuit breaker streams of many instances, and serve each cluster's rollup " +
		"at /turbine.stream and /api/v1/clusters.\n\nExample:\n\n  turbine shop=10.0.0.1:8080 shop=10.0.0.2:8080",
	DefaultListen: "127.0.0.1:8989",
}

func main() { program.Main(about.Name, run) }

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var flags program.Flags
	if err := program.Parse(about, &flags, args, stdout); err != nil {
		return err
	}
	return program.Serve(ctx, &flags, nil, stderr, func(fleet *aggregate.Aggregator) http.Handler { return api.New(fleet) })
}
