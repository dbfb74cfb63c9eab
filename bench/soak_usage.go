package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fusebox/fusebox/internal/wait"
)

const (
	residentMemory = "process_resident_memory_bytes"
	goroutineCount = "go_goroutines"
	openFiles      = "process_open_fds"
)

// resourceUsage has each figure's samples in each third of the run.
type resourceUsage map[string][3][]float64

func (u resourceUsage) watch(ctx, running context.Context, d *deployment, browser context.Context, length time.Duration) error { //nolint:revive // The browser is a context too.
	const looks = 120
	for began := time.Now(); wait.For(running, length/looks); {
		// During an outage, the turbines that are left have more to do.
		if !d.outage.TryRLock() {
			continue
		}
		figures, err := serverUsage(ctx, d)
		d.outage.RUnlock()
		heap, pageErr := inPage(browser, `gc(); return shown("#link") === "Live" ? performance.memory.usedJSHeapSize : 0`)
		if err := errors.Join(err, pageErr); err != nil {
			return err
		}
		if heap == 0 {
			return errors.New("the page is not live")
		}
		figures["browser heap bytes"] = heap
		third := min(2, 3*time.Since(began)/length)
		for name, value := range figures {
			thirds := u[name]
			thirds[third] = append(thirds[third], value)
			u[name] = thirds
		}
	}
	return nil
}

func serverUsage(ctx context.Context, d *deployment) (map[string]float64, error) {
	figures := map[string]float64{}
	add := func(label string, server *program, names ...string) error {
		return get(ctx, plainClient, server.URL()+"/metrics", func(r io.Reader) error {
			text, err := io.ReadAll(r)
			for _, name := range names {
				var value float64
				_, rest, _ := strings.Cut(string(text), "\n"+name+" ")
				_, scanErr := fmt.Sscan(rest, &value)
				figures[label+" "+name] += value
				err = errors.Join(err, scanErr)
			}
			return err
		})
	}
	err := errors.Join(add("steady dashboard", d.steadyDashboard, residentMemory, goroutineCount, openFiles), add("steady turbine", d.turbines[0], residentMemory))
	// One turbine's connections vary by chance with its share, and their sum does not.
	for _, turbine := range d.turbines {
		err = errors.Join(err, add("all turbines", turbine, goroutineCount, openFiles))
	}
	return figures, err
}

// report compares the last third of the run with the middle one, by which time caches are full.
func (u resourceUsage) report(r *report) error {
	if len(u) == 0 {
		return errors.New("the run was too short to measure anything")
	}
	r.row("MEDIAN OF EACH THIRD", "FIRST", "MIDDLE", "LAST", "GOAL", "")
	for _, name := range slices.Sorted(maps.Keys(u)) {
		var medians [3]float64
		for i, samples := range u[name] {
			if len(samples) == 0 {
				return errors.New("the run was too short to measure each third of it")
			}
			medians[i] = median(samples)
		}
		r.row(name, fmt.Sprintf("%.0f", medians[0]), fmt.Sprintf("%.0f", medians[1]), fmt.Sprintf("%.0f", medians[2]), "+20% at most", r.verdict(medians[2] <= 1.2*medians[1]))
	}
	return r.print()
}
