// Command dashboard shows every circuit breaker of a fleet, live, in a browser.
package main

import (
	"cmp"
	"context"
	"io"
	"net/http"

	"github.com/fusebox/fusebox/cmd/internal/history"
	"github.com/fusebox/fusebox/cmd/internal/program"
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
		Data string `placeholder:"DIR" help:"Folder for the history (default: fusebox-data)."`
	}
	if err := program.Parse(about, &flags, args, stdout); err != nil {
		return err
	}
	var recorded *history.History
	// This comes after the server and the sources have stopped, so every call that they took is written.
	defer func() {
		if recorded != nil {
			recorded.Close()
		}
	}()
	return program.Serve(ctx, about, &flags.Flags, stderr, func(r *program.Running) (_ http.Handler, err error) {
		config := r.Settings.History
		config.Dir = cmp.Or(flags.Data, config.Dir, "fusebox-data")
		recorded, err = history.Open(config, r.Log)
		if err != nil {
			return nil, err
		}
		r.Aggregator.SetCountedBefore(recorded.Counted())
		r.Aggregator.OnDelta(recorded.Add)
		r.Go(func(ctx context.Context) { recorded.Run(ctx, r.Aggregator.Rollups) })
		server := r.API(recorded)
		router := server.Router()
		router.GET("/ws", server.Socket(r.Settings.Limits.WebSocketBytes))
		web.Mount(router)
		return router, nil
	})
}
