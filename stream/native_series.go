package stream

import (
	"cmp"
	"math"
	"slices"

	"github.com/go-faster/jx"

	"github.com/fusebox/fusebox/metrics"
)

func (r *nativeReader) readSeries(into *metrics.Snapshot) error {
	held, eventLimit := len(into.Series)+1, int64(maxEventCount)
	r.outOfRange = nil
	if r.isRollup {
		held, eventLimit = (held+rollupRoom-1)/rollupRoom, metrics.MaxCount
	}
	if err := r.limits.checkSeries(held); err != nil {
		return err
	}
	// The series that had this place last time most likely has the same texts.
	into.Series = slices.Grow(into.Series, 1)[:len(into.Series)+1]
	series := &into.Series[len(into.Series)-1]
	name, group, pool := series.Name, series.Group, series.Pool
	*series = metrics.Series{}
	var knownKind, hasTotal bool
	err := r.d.ObjBytes(func(d *jx.Decoder, key []byte) error {
		switch string(key) {
		case "kind":
			kind, err := d.StrBytes()
			series.Kind, knownKind = kindsByName[string(kind)]
			return err
		case "name":
			return r.readText(&series.Name, name)
		case "group":
			return r.readText(&series.Group, group)
		case "pool":
			return r.readText(&series.Pool, pool)
		case "openForMs":
			return r.readAge(&series.OpenSince)
		case "counts":
			return r.readCounts(series, eventLimit)
		case "rates":
			return r.readRates(&series.Rates)
		case "settings":
			return r.readSettings(&series.Settings)
		case "histogram":
			return r.readHistogram(&series.Histogram)
		case "total":
			hasTotal = true
			return r.readHistogram(&series.TotalLatency)
		case "worst":
			return r.readOutlier(&series.Worst)
		case "slowest":
			return r.readOutlier(&series.Slowest)
		}
		return r.skip()
	})
	switch {
	case err != nil:
		return err
	case r.outOfRange != nil && !r.isRollup:
		return r.outOfRange
	case !knownKind || r.outOfRange != nil:
		into.Series = into.Series[:len(into.Series)-1]
		return nil //nolint:nilerr // The rest of a rollup stands: see isRollup.
	case series.Name == "":
		return errNoName
	}
	levels := &series.Levels
	levels.Hosts = max(1, levels.Hosts)
	levels.OpenHosts = min(levels.OpenHosts, levels.Hosts)
	levels.HalfOpenHosts = min(levels.HalfOpenHosts, levels.OpenHosts)
	levels.WouldOpenHosts = min(levels.WouldOpenHosts, levels.Hosts)
	addMissingRates(series)
	if !hasTotal {
		series.TotalLatency = series.Histogram
	}
	return nil
}

func (r *nativeReader) readCounts(into *metrics.Series, eventLimit int64) error {
	return r.d.ObjBytes(func(_ *jx.Decoder, key []byte) error {
		if outcome, known := outcomesByName[string(key)]; known {
			err := r.readInt(&into.Counts[outcome], math.MaxInt64)
			if into.Counts[outcome] > eventLimit {
				r.outOfRange = errAbsurdCount
			}
			return err
		}
		if string(key) == "hosts" {
			return r.readHosts(&into.Levels.Hosts)
		}
		g, known := gaugesByName[string(key)]
		if !known {
			return r.skip()
		}
		value := g.in(into)
		err := r.readInt(value, math.MaxInt64)
		*value = min(*value, maxLevel)
		return err
	})
}

func (r *nativeReader) readRates(into *metrics.Rates) error {
	return r.d.ObjBytes(func(_ *jx.Decoder, key []byte) error {
		outcome, known := outcomesByName[string(key)]
		if !known || outcome >= metrics.NumRates {
			return r.skip()
		}
		return r.readInt(&into[outcome], math.MaxInt64)
	})
}

func (r *nativeReader) readSettings(into *metrics.Settings) error {
	return r.d.ObjBytes(func(d *jx.Decoder, key []byte) error {
		s, known := settingsByName[string(key)]
		if !known {
			return r.skip()
		}
		include := func(d *jx.Decoder) error {
			value, err := d.Int64()
			into.Include(s, value)
			return err
		}
		if d.Next() == jx.Array {
			return d.Arr(include)
		}
		return include(d)
	})
}

func (r *nativeReader) readHistogram(into *metrics.Histogram) error {
	parts := &r.parts
	*parts = metrics.Parts{Samples: parts.Samples[:0], Steps: parts.Steps[:0]}
	err := r.d.ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "samples":
			parts.Samples, err = d.Base64Append(parts.Samples[:0])
		case "steps":
			parts.Steps, err = d.Base64Append(parts.Steps[:0])
		case "sum":
			parts.Sum, err = d.Int64()
		case "summed":
			parts.Summed, err = d.Int64()
		case "estimated":
			parts.Estimated, err = d.Bool()
		default:
			err = r.skip()
		}
		return err
	})
	if len(parts.Samples)+len(parts.Steps) > r.limits.HistogramBytes {
		return &LimitError{"a histogram is too large", "histogramBytes", r.limits.HistogramBytes}
	}
	var malformed error
	*into, malformed = parts.Histogram()
	r.outOfRange = cmp.Or(r.outOfRange, malformed)
	return err
}

func (r *nativeReader) readOutlier(into *metrics.Outlier) error {
	return r.d.ObjBytes(func(_ *jx.Decoder, key []byte) error {
		switch string(key) {
		case "instance":
			return r.readText(&into.Instance, "")
		case "calls":
			return r.readInt(&into.Calls, math.MaxInt64)
		case "errors":
			return r.readInt(&into.Errors, math.MaxInt64)
		case "mean":
			return r.readInt(&into.Mean, math.MaxInt64)
		}
		return r.skip()
	})
}
