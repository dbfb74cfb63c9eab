// Package metrics defines the one value that every part of Fusebox passes along: a
// [Snapshot] of the commands, pools and collapsers of some instances over a rolling window.
//
// A service makes snapshots of one instance. [Merge] turns several snapshots into one, and
// gives the same result, bit for bit, in any order and grouping. That holds because a
// snapshot stores only integers that add up (counts, rates, histogram buckets) and ranges.
// Percentages and percentiles are worked out when they are read, and so are never averaged.
//
// A [Series] has three kinds of figure. Its [Counts] and [Rates] say how often each [Outcome] has
// happened in the window, its [Levels] how things stand now, and its [Totals] what a pool has done
// since it was made.
//
// The package does no I/O. Treat a snapshot as read-only once it has been handed on.
package metrics
