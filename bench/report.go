package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// report gathers one table at a time, and counts the goals missed in all of them.
type report struct {
	rows   []string
	missed int
}

func (r *report) row(cells ...string) { r.rows = append(r.rows, strings.Join(cells, "\t")) }

func (r *report) verdict(met bool) string {
	if met {
		return "ok"
	}
	r.missed++
	return "MISSED"
}

func (r *report) print() error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintf(table, "%s\n\n", strings.Join(r.rows, "\n")); err != nil {
		return err
	}
	r.rows = nil
	return table.Flush()
}

func median(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func times(ratio float64) string { return fmt.Sprintf("%.2fx", ratio) }

// nanos gives a time in a unit that suits it.
func nanos(ns float64) string {
	switch {
	case ns < 1e3:
		return fmt.Sprintf("%.0f ns", ns)
	case ns < 1e6:
		return fmt.Sprintf("%.2f us", ns/1e3)
	}
	return fmt.Sprintf("%.1f ms", ns/1e6)
}
