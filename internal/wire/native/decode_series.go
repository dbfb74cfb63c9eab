package native

import (
	"cmp"
	"math"
	"slices"

	"github.com/go-faster/jx"

	"github.com/fusebox/fusebox/internal/wire"
	"github.com/fusebox/fusebox/metrics"
)

func (d *Decoder) readSeries(into *metrics.Snapshot) error {
	held, eventLimit := len(into.Series)+1, int64(wire.MaxEventCount)
	d.outOfRange = nil
	if d.isRollup {
		held, eventLimit = (held+rollupFactor-1)/rollupFactor, metrics.MaxCount
	}
	if err := d.limits.CheckSeries(held); err != nil {
		return err
	}
	// The series that had this place last time most likely has the same texts.
	into.Series = slices.Grow(into.Series, 1)[:len(into.Series)+1]
	series := &into.Series[len(into.Series)-1]
	name, group, pool := series.Name, series.Group, series.Pool
	*series = metrics.Series{}
	var knownKind, hasTotalLatency bool
	err := d.json.ObjBytes(func(json *jx.Decoder, key []byte) error {
		switch string(key) {
		case "kind":
			kind, err := json.StrBytes()
			series.Kind, knownKind = kindsByName[string(kind)]
			return err
		case "name":
			return d.readText(&series.Name, name)
		case "group":
			return d.readText(&series.Group, group)
		case "pool":
			return d.readText(&series.Pool, pool)
		case "openForMs":
			return d.readAge(&series.OpenSince)
		case "counts":
			return d.readCounts(series, eventLimit)
		case "rates":
			return d.readRates(&series.Rates)
		case "settings":
			return d.readSettings(&series.Settings)
		case "histogram":
			return d.readHistogram(&series.Histogram)
		case "total":
			hasTotalLatency = true
			return d.readHistogram(&series.TotalLatency)
		case "worst":
			return d.readOutlier(&series.Worst)
		case "slowest":
			return d.readOutlier(&series.Slowest)
		}
		return d.skip()
	})
	switch {
	case err != nil:
		return err
	case d.outOfRange != nil && !d.isRollup:
		return d.outOfRange
	case !knownKind || d.outOfRange != nil:
		into.Series = into.Series[:len(into.Series)-1]
		return nil //nolint:nilerr // The rest of a rollup stands: see isRollup.
	case series.Name == "":
		return wire.ErrNoName
	}
	levels := &series.Levels
	levels.Hosts = max(1, levels.Hosts)
	levels.OpenHosts = min(levels.OpenHosts, levels.Hosts)
	levels.HalfOpenHosts = min(levels.HalfOpenHosts, levels.OpenHosts)
	levels.WouldOpenHosts = min(levels.WouldOpenHosts, levels.Hosts)
	wire.AddMissingRates(series)
	if !hasTotalLatency {
		series.TotalLatency = series.Histogram
	}
	return nil
}

func (d *Decoder) readCounts(into *metrics.Series, eventLimit int64) error {
	return d.json.ObjBytes(func(_ *jx.Decoder, key []byte) error {
		if outcome, known := outcomesByName[string(key)]; known {
			err := d.readInt(&into.Counts[outcome], math.MaxInt64)
			if into.Counts[outcome] > eventLimit {
				d.outOfRange = wire.ErrTooLarge
			}
			return err
		}
		if string(key) == "hosts" {
			return d.readHosts(&into.Levels.Hosts)
		}
		g, known := gaugesByName[string(key)]
		if !known {
			return d.skip()
		}
		value := g.in(into)
		err := d.readInt(value, math.MaxInt64)
		*value = min(*value, wire.MaxLevel)
		return err
	})
}

func (d *Decoder) readRates(into *metrics.Rates) error {
	return d.json.ObjBytes(func(_ *jx.Decoder, key []byte) error {
		outcome, known := outcomesByName[string(key)]
		if !known || outcome >= metrics.NumRates {
			return d.skip()
		}
		return d.readInt(&into[outcome], math.MaxInt64)
	})
}

func (d *Decoder) readSettings(into *metrics.Settings) error {
	return d.json.ObjBytes(func(json *jx.Decoder, key []byte) error {
		s, known := settingsByName[string(key)]
		if !known {
			return d.skip()
		}
		include := func(json *jx.Decoder) error {
			value, err := json.Int64()
			into.Include(s, value)
			return err
		}
		if json.Next() == jx.Array {
			return json.Arr(include)
		}
		return include(json)
	})
}

func (d *Decoder) readHistogram(into *metrics.Histogram) error {
	parts := &d.parts
	*parts = metrics.Parts{Samples: parts.Samples[:0], Steps: parts.Steps[:0]}
	err := d.json.ObjBytes(func(json *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "samples":
			parts.Samples, err = json.Base64Append(parts.Samples[:0])
		case "steps":
			parts.Steps, err = json.Base64Append(parts.Steps[:0])
		case "sum":
			parts.Sum, err = json.Int64()
		case "summed":
			parts.Summed, err = json.Int64()
		case "estimated":
			parts.Estimated, err = json.Bool()
		default:
			err = d.skip()
		}
		return err
	})
	if len(parts.Samples)+len(parts.Steps) > d.limits.HistogramBytes {
		return &wire.LimitError{What: "a histogram is too large", Key: "histogramBytes", Limit: d.limits.HistogramBytes}
	}
	var malformed error
	*into, malformed = parts.Histogram()
	d.outOfRange = cmp.Or(d.outOfRange, malformed)
	return err
}

func (d *Decoder) readOutlier(into *metrics.Outlier) error {
	return d.json.ObjBytes(func(_ *jx.Decoder, key []byte) error {
		switch string(key) {
		case "instance":
			return d.readText(&into.Instance, "")
		case "calls":
			return d.readInt(&into.Calls, math.MaxInt64)
		case "errors":
			return d.readInt(&into.Errors, math.MaxInt64)
		case "mean":
			return d.readInt(&into.Mean, math.MaxInt64)
		}
		return d.skip()
	})
}
