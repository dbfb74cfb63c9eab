package native

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-faster/jx"

	"github.com/fusebox/fusebox/internal/wire"
	"github.com/fusebox/fusebox/metrics"
)

// maxAgeMillis keeps an age within what a time.Duration holds.
const maxAgeMillis = math.MaxInt64 / int64(time.Millisecond)

// Decoder decodes native events. Names that it does not know are skipped, so that a
// later release can add to the encoding without a new version.
type Decoder struct {
	limits  *wire.Limits
	json    jx.Decoder
	arrived time.Time
	parts   metrics.Parts
	// A rollup holds the sums of senders that may each be just within bounds, so it gets more room,
	// and loses only the series that is out of range. One bad sender then cannot hide the rest.
	isRollup   bool
	outOfRange error
}

// NewDecoder returns a decoder for one sender. It is not safe for concurrent use.
func NewDecoder(limits *wire.Limits) *Decoder { return &Decoder{limits: limits} }

// Decode undoes [Encode].
func Decode(frame []byte, limits *wire.Limits) (*metrics.Snapshot, error) {
	data, err := EventData(frame, limits)
	if err != nil {
		return nil, err
	}
	snapshot := new(metrics.Snapshot)
	return snapshot, NewDecoder(limits).Decode(data, time.Now(), snapshot)
}

// EventData returns the JSON of a frame that holds one event.
func EventData(frame []byte, limits *wire.Limits) ([]byte, error) {
	if len(frame) > limits.EventBytes {
		return nil, limits.EventTooLarge()
	}
	heading, data, _ := bytes.Cut(frame, []byte("data:"))
	if !bytes.Contains(heading, []byte(EventName)) {
		return nil, errors.New("not an event in the native encoding")
	}
	return data, nil
}

// skip passes over a value that this release does not know.
func (d *Decoder) skip() error {
	raw, err := d.json.Raw()
	return cmp.Or(d.limits.CheckNesting(raw), err)
}

// Decode reads an event's JSON into a snapshot, whose memory it reuses.
func (d *Decoder) Decode(data []byte, arrived time.Time, into *metrics.Snapshot) error {
	d.json.ResetBytes(data)
	d.arrived, d.isRollup = arrived, false
	lastOrigin := into.Origin
	*into = metrics.Snapshot{Series: into.Series[:0], Transitions: into.Transitions[:0]}
	var version int64
	err := d.json.ObjBytes(func(json *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "version":
			version, err = json.Int64()
			if err == nil && version != formatVersion {
				err = fmt.Errorf("native encoding version %d, and this release reads %d", version, formatVersion)
			}
			return err
		case "source":
			return d.readText(&into.Origin, lastOrigin)
		case "partial":
			into.Partial, err = json.Bool()
			return err
		case "pushed":
			into.AlsoPushes, err = json.Bool()
			return err
		case "via":
			return d.readVia(into)
		case "hosts":
			return d.readHosts(&into.Hosts)
		case "missingHosts":
			return d.readHosts(&into.MissingHosts)
		case "series":
			return json.Arr(func(*jx.Decoder) error { return d.readSeries(into) })
		case "transitions":
			return json.Arr(func(*jx.Decoder) error { return d.readTransition(into) })
		}
		return d.skip()
	})
	if err != nil {
		return cmp.Or(d.limits.CheckNesting(data), wire.Cause(err))
	}
	if version == 0 {
		return errors.New("a native event without a version")
	}
	into.Transitions = metrics.RecentTransitions(into.Transitions, arrived)
	return errors.Join(wire.ExpectEnd(&d.json), sortSeries(into.Series))
}

func sortSeries(series []metrics.Series) error {
	for i := 1; i < len(series); i++ {
		order := series[i-1].Compare(series[i].Key)
		switch {
		case order == 0:
			return fmt.Errorf("%s %q is listed twice", series[i].Kind, series[i].Name)
		case order > 0:
			slices.SortFunc(series, func(a, b metrics.Series) int { return a.Compare(b.Key) })
			i = 0
		}
	}
	return nil
}

const (
	maxOriginBytes = 200
	// rollupFactor is how many times an instance's series a rollup may have.
	rollupFactor = 4
)

func (d *Decoder) readVia(into *metrics.Snapshot) error {
	into.Via = map[string]int64{}
	return d.json.ObjBytes(func(_ *jx.Decoder, key []byte) error {
		origin := string(wire.ValidText(key))
		if len(into.Via) == metrics.MaxVia || len(origin) > maxOriginBytes {
			return errors.New("via has too many names, or too long a one")
		}
		var tiers int64
		err := d.readInt(&tiers, metrics.MaxVia)
		into.Via[origin], d.isRollup = tiers, true
		return err
	})
}

func (d *Decoder) readHosts(into *int64) error {
	err := d.readInt(into, math.MaxInt64)
	if *into > wire.MaxEventHosts && !d.isRollup {
		return wire.ErrTooLarge
	}
	*into = min(*into, wire.MaxRollupHosts)
	return err
}

func (d *Decoder) readTransition(into *metrics.Snapshot) error {
	t := metrics.Transition{At: d.arrived}
	err := d.json.ObjBytes(func(json *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "instance":
			return d.readText(&t.Instance, "")
		case "seq":
			return d.readInt(&t.Seq, math.MaxInt64)
		case "command":
			return d.readText(&t.Command, "")
		case "open":
			t.Open, err = json.Bool()
			return err
		case "agoMs":
			return d.readAge(&t.At)
		}
		return d.skip()
	})
	if len(into.Transitions) == 2*metrics.MaxTransitions {
		into.Transitions = slices.Delete(into.Transitions, 0, metrics.MaxTransitions)
	}
	into.Transitions = append(into.Transitions, t)
	return err
}

func (d *Decoder) readInt(into *int64, limit int64) (err error) {
	*into, err = d.json.Int64()
	if err == nil && (*into < 0 || *into > limit) {
		return fmt.Errorf("%d is outside 0 to %d", *into, limit)
	}
	return err
}

func (d *Decoder) readAge(into *time.Time) error {
	var millis int64
	err := d.readInt(&millis, maxAgeMillis)
	*into = d.arrived.Add(-time.Duration(millis) * time.Millisecond)
	return err
}

func (d *Decoder) readText(into *string, likely string) error {
	text, err := d.json.StrBytes()
	err = cmp.Or(err, d.limits.CheckName(text))
	if err == nil {
		*into = likely
		wire.SetText(into, text)
	}
	return err
}
