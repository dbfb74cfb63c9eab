package native

import (
	"errors"
	"time"

	"github.com/fusebox/fusebox/internal/varint"
	"github.com/fusebox/fusebox/internal/wire"
	"github.com/fusebox/fusebox/metrics"
)

func (e *event) readDelta(r *varint.Reader) error {
	start := r.IntUpTo(maxMicros/metrics.MicrosPerSecond) * metrics.MicrosPerSecond
	// No second is placed later than the next one, whatever its sender says.
	d := &metrics.Delta{Second: min((start+e.clock.shift)/metrics.MicrosPerSecond, e.arrived.Unix()+1), Keys: e.names.keys}
	e.names.shared = len(d.Keys)

	const fewestBytes = 3
	d.Covers = make([]metrics.Cover, r.IntUpTo(int64(len(r.Rest)/fewestBytes)))
	for i := range d.Covers {
		d.Covers[i] = readCover(r, start, d.Keys)
	}
	for range r.IntUpTo(int64(len(r.Rest) / fewestBytes)) {
		cover, command := r.IntUpTo(int64(len(d.Covers))-1), r.IntUpTo(2*int64(len(d.Keys))-1)
		within := time.Duration(max(0, min(r.Signed(), metrics.MicrosPerSecond-1))) * time.Microsecond
		if r.Failed {
			break
		}
		d.Transitions = append(d.Transitions, metrics.Transition{
			Cover: int(cover), Command: d.Keys[command>>1].Name, Open: command&1 != 0, At: time.Unix(d.Second, 0).Add(within),
		})
	}
	d.Entries = r.Text()
	if len(d.Covers) == 0 || r.Failed {
		return errMalformed
	}
	e.update.Deltas = append(e.update.Deltas, d)
	return e.checkEntries(d)
}

func readCover(r *varint.Reader, start int64, keys []metrics.Key) metrics.Cover {
	c := metrics.Cover{Origin: r.Uint()}
	instance := r.IntUpTo(int64(len(keys)))
	if instance > 0 {
		c.Instance = keys[instance-1].Name
	}
	c.From = start + r.Signed()
	length := r.IntUpTo(2*metrics.MicrosPerSecond + 1)
	c.To, c.Last = c.From+length>>1, length&1 != 0
	if c.From < 0 || c.From > maxMicros || c.To == c.From {
		r.Fail()
	}
	return c
}

// checkEntries also takes out the entries that cannot be used.
func (e *event) checkEntries(d *metrics.Delta) error {
	var kept []byte
	all, dropped := d.Entries, false
	r := varint.Reader{Rest: all}
	for r.More() {
		start := len(all) - len(r.Rest)
		entry := metrics.ReadEntry(&r)
		if r.Failed || entry.Key >= len(d.Keys) {
			return errMalformed
		}
		usable, err := e.checkEntry(&entry, len(d.Covers))
		if err != nil {
			return err
		}
		usable = usable && d.Keys[entry.Key].Kind < metrics.NumKinds
		if !usable && !dropped {
			kept, dropped = []byte(all[:start]), true
		} else if usable && dropped {
			kept = append(kept, all[start:len(all)-len(r.Rest)]...)
		}
	}
	if dropped {
		d.Entries = string(kept)
	}
	return nil
}

func (e *event) checkEntry(entry *metrics.Entry, covers int) (usable bool, err error) {
	if len(entry.Tally) > e.limits.HistogramBytes {
		return false, &wire.LimitError{What: "a command's histograms are too large", Key: "histogramBytes", Limit: e.limits.HistogramBytes}
	}
	if !e.isRollup() {
		err = entry.Check(wire.MaxEventCount, covers)
		return err == nil, err
	}
	err = entry.Check(metrics.MaxCount, covers)
	if errors.Is(err, metrics.ErrTallyTooLarge) {
		return false, nil
	}
	return err == nil, err
}
