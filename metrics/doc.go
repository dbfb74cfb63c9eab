// Package metrics defines the values that every part of Fusebox passes along, and how they add up.
//
// A [Delta] is what happened on some instances within one second, and a [Report] is how they stand now.
// Those two are what travels. A [Snapshot] is what people see: each command, pool and collapser with the
// calls of its rolling window.
//
// [MergeDeltas] and [Merge] give the same figures in any order and grouping. That holds because they
// store only integers that add up (counts, rates, histogram buckets) and ranges. Percentages and
// percentiles are worked out when they are read, and so are never averaged. A [Ledger] sees to it that
// no delta is added twice.
//
// A [Series] has three kinds of figure. Its [Counts] and [Rates] say how often each [Outcome] has
// happened in the window, its [Levels] how things stand now, and its [Totals] what a pool has done
// since it was made.
//
// The package does no I/O. Treat its values as read-only once they have been handed on.
package metrics
