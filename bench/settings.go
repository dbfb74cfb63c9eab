package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/config"
	"github.com/fusebox/fusebox/internal/launch"
)

func benchSettings(ctx context.Context, r *report) error {
	var c launch.Group
	defer c.Stop()
	path := filepath.Join(c.Folder(), "application.yml")
	r.row("RELOADING A SETTINGS FILE", "TIME", "READING IT")
	for _, commands := range []int{100, 1000, 10_000} {
		var text strings.Builder
		for i := range commands {
			fmt.Fprintf(&text, "hystrix.command.Service#method%d():\n  execution.isolation.thread.timeoutInMilliseconds: 250\n  circuitBreaker.requestVolumeThreshold: 9\n", i)
		}
		if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
			return err
		}
		reg := breaker.NewRegistry()
		comparison, err := compare(ctx, func() bool {
			_, err := config.Load(reg, path)
			return err == nil
		}, func() bool {
			_, err := os.ReadFile(path)
			return err == nil
		}, 1, 3)
		if err != nil {
			return err
		}
		r.row(fmt.Sprint(commands, " commands"), nanos(comparison.ours), nanos(comparison.theirs))
	}
	return nil
}
