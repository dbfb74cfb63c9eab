package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// listedDifferences bounds the table of differences, for each dashboard and cluster.
const listedDifferences = 25

// difference is a step in which history does not have the calls that were made.
type difference struct {
	command        commandKey
	start          int64
	made, recorded tally
	// isMarked means that calls are lacking, and that history has a gap there.
	isMarked bool
}

// audit compares a cluster's history with the calls that were made.
type audit struct {
	made, recorded tally
	differences    []difference
	// wrongTotals is how many commands' totals differ.
	wrongTotals int
	// gaps are the same for all of a cluster's commands.
	gaps []spanReply
}

func (a *audit) add(command commandKey, made map[callSpan]tally, history *historyReply) {
	step := history.StepSeconds
	least, most, recorded := map[int64]tally{}, map[int64]tally{}, map[int64]tally{}
	var madeTotal, recordedTotal tally
	for span, calls := range made {
		madeTotal = madeTotal.plus(calls)
		first, last := span.first/step*step, span.last/step*step
		if first == last {
			least[first] = least[first].plus(calls)
		}
		for start := first; start <= last; start += step {
			most[start] = most[start].plus(calls)
		}
	}
	for _, point := range history.Points {
		start, calls := point.Time.Unix(), tally{point.Calls, point.Errors}
		recorded[start], recordedTotal = recorded[start].plus(calls), recordedTotal.plus(calls)
	}
	for start, calls := range recorded {
		if calls.exceeds(most[start]) {
			a.differences = append(a.differences, difference{command, start, most[start], calls, false})
		}
	}
	for start, calls := range least {
		if calls.exceeds(recorded[start]) {
			a.differences = append(a.differences, difference{command, start, calls, recorded[start], history.hasGap(start, start+step, command.host)})
		}
	}
	a.made, a.recorded = a.made.plus(madeTotal), a.recorded.plus(recordedTotal)
	if madeTotal != recordedTotal {
		a.wrongTotals++
	}
	a.gaps = history.Gaps
}

func (a *audit) secondsInGaps() int {
	seconds := map[int64]bool{}
	for _, gap := range a.gaps {
		for second := gap.Start.Unix(); second < gap.End.Unix(); second++ {
			seconds[second] = true
		}
	}
	return len(seconds)
}

func (a *audit) isExact() bool {
	return a.made.calls > 0 && a.wrongTotals == 0 && len(a.differences) == 0
}

func (a *audit) unmarked() []difference {
	return slices.DeleteFunc(slices.Clone(a.differences), func(d difference) bool { return d.isMarked })
}

// marksAllLosses is false if nothing was lost, since that would put the gaps to no test.
func (a *audit) marksAllLosses() bool {
	return a.recorded.calls < a.made.calls && len(a.unmarked()) == 0
}

func auditCluster(ctx context.Context, dashboard *program, cluster string, made *callLog, since time.Time) (a audit, err error) {
	// The range begins early, so that calls that were put before the start are found too.
	from := since.Add(-time.Minute).UTC().Format(time.RFC3339)
	for command := range made.byCommand {
		if command.cluster != cluster {
			continue
		}
		var history historyReply
		if err := getJSON(ctx, fmt.Sprintf("%s/api/v1/clusters/%s/history?command=%s&from=%s", dashboard.URL(), cluster, command.name, from), &history); err != nil {
			return a, err
		}
		if history.Problem != "" {
			return a, fmt.Errorf("history: %s", history.Problem)
		}
		a.add(command, made.byCommand[command], &history)
	}
	return a, nil
}

func reportTotals(ctx context.Context, r *report, d *deployment, made *callLog, since time.Time) error {
	var details report
	details.row("DASHBOARD", "CLUSTER", "STEP FROM", "COMMAND", "HOST", "CALLS MADE", "IN HISTORY", "ERRORS MADE", "IN HISTORY", "IN A GAP")
	r.row("DASHBOARD", "CLUSTER", "CALLS MADE", "IN HISTORY", "ERRORS MADE", "IN HISTORY", "SECONDS IN GAPS", "GOAL", "")
	for _, cluster := range []string{exactCluster, lossyCluster} {
		for i, dashboard := range []*program{d.steadyDashboard, d.dashboard} {
			name := []string{"steady", "restarted"}[i]
			a, err := auditCluster(ctx, dashboard, cluster, made, since)
			if err != nil {
				return err
			}
			goal, met, wrong := "equal, in every command and step", a.isExact(), a.differences
			if cluster == lossyCluster {
				goal, met, wrong = "fewer, and only in gaps", a.marksAllLosses(), a.unmarked()
			}
			r.row(slices.Concat([]string{name, cluster}, tallyCells(a.made, a.recorded), []string{fmt.Sprint(a.secondsInGaps()), goal, r.verdict(met)})...)
			// Those that name a host say the most.
			slices.SortFunc(wrong, func(a, b difference) int {
				return cmp.Or(cmp.Compare(min(1, len(b.command.host)), min(1, len(a.command.host))), cmp.Compare(a.start, b.start), cmp.Compare(a.command.name, b.command.name))
			})
			for _, w := range wrong[:min(len(wrong), listedDifferences)] {
				details.row(slices.Concat([]string{name, cluster, clockTime(time.Unix(w.start, 0)), w.command.name, w.command.host},
					tallyCells(w.made, w.recorded), []string{fmt.Sprint(w.isMarked)})...)
			}
		}
	}
	if err := r.print(); err != nil || len(details.rows) == 1 {
		return err
	}
	return details.print()
}

func tallyCells(made, recorded tally) (cells []string) {
	for _, count := range []float64{made.calls, recorded.calls, made.errors, recorded.errors} {
		cells = append(cells, fmt.Sprintf("%.12g", count))
	}
	return cells
}
