package stream

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/fusebox/fusebox/metrics"
)

// maxAgeMillis keeps an age within what a time.Duration holds.
const maxAgeMillis = math.MaxInt64 / int64(time.Millisecond)

// nativeReader decodes native events. Names that it does not know are skipped, so that a
// later release can add to the encoding without a new version.
type nativeReader struct {
	limits  *Limits
	d       jx.Decoder
	arrived time.Time
	parts   metrics.Parts
	// A rollup holds the sums of sources that may each be just within bounds, so it gets more room,
	// and loses only the series that is out of range. One bad source then cannot hide the rest.
	isRollup   bool
	outOfRange error
}

// Decode undoes [Encode].
func Decode(frame []byte, limits *Limits) (*metrics.Snapshot, error) {
	data, err := nativeData(frame, limits)
	if err != nil {
		return nil, err
	}
	snapshot := new(metrics.Snapshot)
	return snapshot, (&nativeReader{limits: limits}).read(data, time.Now(), snapshot)
}

func nativeData(frame []byte, limits *Limits) ([]byte, error) {
	if len(frame) > limits.EventBytes {
		return nil, limits.eventTooLarge()
	}
	heading, data, _ := bytes.Cut(frame, []byte("data:"))
	if !bytes.Contains(heading, []byte(nativeEvent)) {
		return nil, errors.New("not an event in the native encoding")
	}
	return data, nil
}

// skip passes over a value that this release does not know.
func (r *nativeReader) skip() error {
	raw, err := r.d.Raw()
	return cmp.Or(r.limits.checkNesting(raw), err)
}

// read decodes an event into a snapshot, whose memory it reuses.
func (r *nativeReader) read(data []byte, arrived time.Time, into *metrics.Snapshot) error {
	r.d.ResetBytes(data)
	r.arrived, r.isRollup = arrived, false
	source := into.Origin
	*into = metrics.Snapshot{Series: into.Series[:0], Transitions: into.Transitions[:0]}
	var version int64
	err := r.d.ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "version":
			version, err = d.Int64()
			if err == nil && version != nativeVersion {
				err = fmt.Errorf("native encoding version %d, and this release reads %d", version, nativeVersion)
			}
			return err
		case "source":
			return r.readText(&into.Origin, source)
		case "partial":
			into.Partial, err = d.Bool()
			return err
		case "pushed":
			into.AlsoPushes, err = d.Bool()
			return err
		case "via":
			return r.readVia(into)
		case "hosts":
			return r.readHosts(&into.Hosts)
		case "missingHosts":
			return r.readHosts(&into.MissingHosts)
		case "series":
			return d.Arr(func(*jx.Decoder) error { return r.readSeries(into) })
		case "transitions":
			return d.Arr(func(*jx.Decoder) error { return r.readTransition(into) })
		}
		return r.skip()
	})
	if err != nil {
		return cmp.Or(r.limits.checkNesting(data), err)
	}
	if version == 0 {
		return errors.New("a native event without a version")
	}
	into.Transitions = metrics.RecentTransitions(into.Transitions, arrived)
	return errors.Join(expectEnd(&r.d), sortSeries(into.Series))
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
	// MaxVia is how many names of rollups a snapshot may carry.
	MaxVia         = 4096
	maxSourceBytes = 200
	// rollupRoom is how many times an instance's series a rollup may have.
	rollupRoom = 4
)

func (r *nativeReader) readVia(into *metrics.Snapshot) error {
	into.Via = map[string]int64{}
	return r.d.ObjBytes(func(_ *jx.Decoder, key []byte) error {
		source := string(validText(key))
		if len(into.Via) == MaxVia || len(source) > maxSourceBytes {
			return errors.New("via has too many names, or too long a one")
		}
		var tiers int64
		err := r.readInt(&tiers, MaxVia)
		into.Via[source], r.isRollup = tiers, true
		return err
	})
}

func (r *nativeReader) readHosts(into *int64) error {
	err := r.readInt(into, math.MaxInt64)
	if *into > maxHosts/100 && !r.isRollup {
		return errAbsurdCount
	}
	*into = min(*into, maxHosts)
	return err
}

func (r *nativeReader) readTransition(into *metrics.Snapshot) error {
	t := metrics.Transition{At: r.arrived}
	err := r.d.ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "instance":
			return r.readText(&t.Instance, "")
		case "seq":
			return r.readInt(&t.Seq, math.MaxInt64)
		case "command":
			return r.readText(&t.Command, "")
		case "open":
			t.Open, err = d.Bool()
			return err
		case "agoMs":
			return r.readAge(&t.At)
		}
		return r.skip()
	})
	if len(into.Transitions) == 2*metrics.MaxTransitions {
		into.Transitions = slices.Delete(into.Transitions, 0, metrics.MaxTransitions)
	}
	into.Transitions = append(into.Transitions, t)
	return err
}

func (r *nativeReader) readInt(into *int64, limit int64) (err error) {
	*into, err = r.d.Int64()
	if err == nil && (*into < 0 || *into > limit) {
		return fmt.Errorf("%d is outside 0 to %d", *into, limit)
	}
	return err
}

func (r *nativeReader) readAge(into *time.Time) error {
	var millis int64
	err := r.readInt(&millis, maxAgeMillis)
	*into = r.arrived.Add(-time.Duration(millis) * time.Millisecond)
	return err
}

func (r *nativeReader) readText(into *string, likely string) error {
	text, err := r.d.StrBytes()
	err = cmp.Or(err, r.limits.CheckName(text))
	if err == nil {
		*into = likely
		keepText(into, text)
	}
	return err
}

// validText keeps bytes that are not UTF-8 out of everything that we write.
func validText(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	return bytes.ToValidUTF8(text, []byte("\uFFFD"))
}
