// Package native writes and reads Fusebox's own encoding of a snapshot. Unlike Hystrix's, it carries
// histograms, so that percentiles stay exact when instances are merged.
package native

import (
	"time"

	"github.com/go-faster/jx"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

const (
	// RequestHeader is how a client asks for this encoding, with the value Encoding. Other emitters ignore it.
	RequestHeader = "Fusebox-Encoding"
	// Encoding names this version of the encoding.
	Encoding = "native-1"
	// EventName is the name of the server-sent event that holds a snapshot.
	EventName = "fusebox"

	formatVersion = 1
)

// Encode returns a snapshot as one event in the native encoding.
func Encode(snapshot *metrics.Snapshot) []byte { return Append(nil, snapshot, time.Now()) }

// Append appends a snapshot as one event. Times travel as ages, so that no reader has
// to trust this clock.
func Append(frame []byte, snapshot *metrics.Snapshot, now time.Time) []byte {
	var e jx.Encoder
	e.SetBytes(append(frame, "event: "+EventName+"\ndata: "...))
	e.ObjStart()
	writeInt(&e, "version", formatVersion)
	writeText(&e, "source", snapshot.Origin)
	// This comes before the figures, since it decides how large they may be.
	if len(snapshot.Via) > 0 {
		e.FieldStart("via")
		e.ObjStart()
		for origin, tiers := range snapshot.Via {
			e.FieldStart(origin)
			e.Int64(tiers)
		}
		e.ObjEnd()
	}
	writeInt(&e, "hosts", snapshot.Hosts)
	writeInt(&e, "missingHosts", snapshot.MissingHosts)
	writeFlag(&e, "partial", snapshot.Partial)
	writeFlag(&e, "pushed", snapshot.AlsoPushes)
	e.FieldStart("series")
	e.ArrStart()
	for i := range snapshot.Series {
		writeSeries(&e, &snapshot.Series[i], now)
	}
	e.ArrEnd()
	e.FieldStart("transitions")
	e.ArrStart()
	for _, t := range snapshot.Transitions {
		e.ObjStart()
		writeText(&e, "instance", t.Instance)
		writeInt(&e, "seq", t.Seq)
		writeText(&e, "command", t.Command)
		e.FieldStart("open")
		e.Bool(t.Open)
		writeAge(&e, "agoMs", t.At, now)
		e.ObjEnd()
	}
	e.ArrEnd()
	e.ObjEnd()
	return append(e.Bytes(), "\n\n"...)
}

func writeSeries(e *jx.Encoder, series *metrics.Series, now time.Time) {
	e.ObjStart()
	writeText(e, "kind", series.Kind.String())
	writeText(e, "name", series.Name)
	writeText(e, "group", series.Group)
	writeText(e, "pool", series.Pool)
	if !series.OpenSince.IsZero() {
		writeAge(e, "openForMs", series.OpenSince, now)
	}
	e.FieldStart("counts")
	e.ObjStart()
	writeOutcomes(e, series.Counts[:])
	for _, g := range gauges {
		writeInt(e, g.name, *g.in(series))
	}
	e.ObjEnd()
	e.FieldStart("rates")
	e.ObjStart()
	writeOutcomes(e, series.Rates[:])
	e.ObjEnd()
	e.FieldStart("settings")
	e.ObjStart()
	for s, row := range setting.Reported {
		r, known := series.Settings.Get(s)
		if !known {
			continue
		}
		e.FieldStart(row.Wire)
		if r.Min == r.Max {
			e.Int32(r.Min)
			continue
		}
		e.ArrStart()
		e.Int32(r.Min)
		e.Int32(r.Max)
		e.ArrEnd()
	}
	e.ObjEnd()
	writeHistogram(e, "histogram", &series.Histogram)
	if series.TotalLatency != series.Histogram {
		writeHistogram(e, "total", &series.TotalLatency)
	}
	writeOutlier(e, "worst", &series.Worst)
	writeOutlier(e, "slowest", &series.Slowest)
	e.ObjEnd()
}

func writeOutlier(e *jx.Encoder, key string, o *metrics.Outlier) {
	if o.Instance == "" {
		return
	}
	e.FieldStart(key)
	e.ObjStart()
	writeText(e, "instance", o.Instance)
	writeInt(e, "calls", o.Calls)
	writeInt(e, "errors", o.Errors)
	writeInt(e, "mean", o.Mean)
	e.ObjEnd()
}

func writeOutcomes(e *jx.Encoder, byOutcome []int64) {
	for outcome, n := range byOutcome {
		writeInt(e, metrics.Outcome(outcome).String(), n)
	}
}

func writeHistogram(e *jx.Encoder, key string, h *metrics.Histogram) {
	parts := h.Parts()
	e.FieldStart(key)
	e.ObjStart()
	writeBytes(e, "samples", parts.Samples)
	writeBytes(e, "steps", parts.Steps)
	writeInt(e, "sum", parts.Sum)
	writeInt(e, "summed", parts.Summed)
	writeFlag(e, "estimated", parts.Estimated)
	e.ObjEnd()
}

func writeAge(e *jx.Encoder, key string, t, now time.Time) {
	e.FieldStart(key)
	e.Int64(max(0, now.Sub(t).Milliseconds()))
}

// These leave out a zero value.

func writeFlag(e *jx.Encoder, key string, on bool) {
	if on {
		e.FieldStart(key)
		e.Bool(true)
	}
}

func writeInt(e *jx.Encoder, key string, n int64) {
	if n != 0 {
		e.FieldStart(key)
		e.Int64(n)
	}
}

func writeText(e *jx.Encoder, key, text string) {
	if text != "" {
		e.FieldStart(key)
		e.Str(setting.ValidName(text))
	}
}

func writeBytes(e *jx.Encoder, key string, b []byte) {
	if len(b) > 0 {
		e.FieldStart(key)
		e.Base64(b)
	}
}
