package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/fusebox/fusebox/internal/launch"
	"github.com/fusebox/fusebox/internal/wait"
)

// benchNative compares a fleet of busy Fusebox services with the same fleet in Java's format, and then
// runs one of ten times the size.
func benchNative(ctx context.Context, r *report) error {
	r.row("INSTANCES x COMMANDS", "CPU PER COMMAND AND 500 MS", "FLOOR", "OF JAVA'S FORMAT", "CORES", "BYTES PER COMMAND AND FRAME", "MEMORY", "LIVE AFTER", "CAUGHT UP AFTER", "GOAL", "")
	usual := fleet{500, 20, native}
	var g launch.Group
	defer g.Stop()
	javaTargets, targets := fleet{500, 20, java}.emit(ctx, &g), usual.emit(ctx, &g)
	floor, err := usual.measure(ctx, targets, "floor")
	var own, ratios []float64
	var highest cost
	for i := 0; i < 5 && cmp.Or(g.Err, err) == nil; i++ {
		inJavas, javaErr := fleet{500, 20, java}.measure(ctx, javaTargets, "turbine")
		spent, nativeErr := usual.measure(ctx, targets, "turbine")
		own, ratios, err = append(own, spent.microsPerEvent), append(ratios, spent.microsPerEvent/inJavas.microsPerEvent), cmp.Or(javaErr, nativeErr)
		highest.peakMB, highest.bytesPerEvent = max(highest.peakMB, spent.peakMB), max(highest.bytesPerEvent, spent.bytesPerEvent)
		highest.wholeAfter, highest.caughtUpAfter = max(highest.wholeAfter, spent.wholeAfter), max(highest.caughtUpAfter, spent.caughtUpAfter)
	}
	if err := cmp.Or(g.Err, err); err != nil {
		return err
	}
	row := func(f fleet, c, floor cost, ofJava, goal string, met bool) {
		cores := c.microsPerEvent * float64(2*f.instances*f.commands) / 1e6
		r.row(f.String(), nanos(1000*c.microsPerEvent), nanos(1000*floor.microsPerEvent), ofJava, fmt.Sprintf("%.3f", cores), fmt.Sprintf("%.0f", c.bytesPerEvent),
			fmt.Sprintf("%.0f MB", c.peakMB), c.wholeAfter.Round(100*time.Millisecond).String(), c.caughtUpAfter.Round(100*time.Millisecond).String(), goal, r.verdict(met))
	}
	highest.microsPerEvent = median(own)
	row(usual, highest, floor, times(median(ratios)), "0.4x, 200 bytes, 80 MB", median(ratios) <= 0.4 && highest.bytesPerEvent <= 200 && highest.peakMB <= 80)

	large := fleet{5000, 20, native}
	targets = large.emit(ctx, &g)
	floor, floorErr := large.measure(ctx, targets, "floor")
	spent, err := large.measure(ctx, targets, "turbine")
	if err := cmp.Or(g.Err, floorErr, err); err != nil {
		return err
	}
	row(large, spent, floor, "", "600 MB", spent.peakMB <= 600)
	return nil
}

// awaitBacklogs returns once a turbine has stopped asking for backlogs.
func awaitBacklogs(ctx context.Context, targets []string) error {
	const quiet = 300 * time.Millisecond
	var sent sentSoFar
	for sent.SinceBacklog < quiet && wait.For(ctx, quiet/3) {
		if err := sent.read(ctx, targets); err != nil {
			return err
		}
	}
	return ctx.Err()
}
