package stream

import (
	"fmt"
	"sync/atomic"
	"time"
)

// Limits bounds what sources can make their readers hold or do. A source that passes one is
// disconnected with a [*LimitError]. Start from [DefaultLimits].
type Limits struct {
	// EventBytes bounds a line, and so a native snapshot.
	EventBytes int `yaml:"eventBytes"`
	// Nesting bounds the depth of an event's JSON.
	Nesting int `yaml:"nesting"`
	// NameBytes bounds the name of a series, a group, a pool or an instance.
	NameBytes int `yaml:"nameBytes"`
	// HistogramBytes bounds an encoded histogram.
	HistogramBytes int `yaml:"histogramBytes"`
	// SeriesPerInstance bounds the commands, pools and collapsers of one source.
	SeriesPerInstance int `yaml:"seriesPerInstance"`
	// Series bounds those of all the feeds that share these limits.
	Series int `yaml:"series"`
	// EventsPerSecond bounds one source. Any line counts as an event, and a long one as
	// one for each 2 KB.
	EventsPerSecond int `yaml:"eventsPerSecond"`

	// held is shared by copies.
	held *atomic.Int64
}

// DefaultLimits returns limits that are above what real fleets bring.
func DefaultLimits() *Limits {
	return &Limits{
		EventBytes: 32 << 20, Nesting: 32, NameBytes: 2048, HistogramBytes: 64 << 10,
		SeriesPerInstance: 25_000, Series: 1_000_000, EventsPerSecond: 250_000, held: new(atomic.Int64),
	}
}

// LimitError is a source passing one of its [Limits].
type LimitError struct {
	// What says what there was too much of, and Key is the limit's name in a settings file.
	What, Key string
	Limit     int
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("refused: %s (limits.%s is %d)", e.What, e.Key, e.Limit)
}

func (l *Limits) eventTooLarge() error {
	return &LimitError{"a line or event is too long", "eventBytes", l.EventBytes}
}

// CheckName returns a [LimitError] for a name that is longer than NameBytes.
func (l *Limits) CheckName(name []byte) error {
	if len(name) > l.NameBytes {
		return &LimitError{"a name is too long", "nameBytes", l.NameBytes}
	}
	return nil
}

func (l *Limits) checkSeries(n int) error {
	if n > l.SeriesPerInstance {
		return &LimitError{"too many different commands, pools and collapsers", "seriesPerInstance", l.SeriesPerInstance}
	}
	return nil
}

// reserve changes one feed's part of the total from *own to n.
func (l *Limits) reserve(own *int, n int) error {
	if n == *own {
		return nil
	}
	if more := int64(n - *own); l.held.Add(more) > int64(l.Series) && more > 0 {
		l.held.Add(-more)
		return &LimitError{"all sources together have too many commands, pools and collapsers", "series", l.Series}
	}
	*own = n
	return nil
}

// checkNesting looks at JSON, valid or not, before a parser recurses into it.
func (l *Limits) checkNesting(json []byte) error {
	depth, quoted := 0, false
	for i := 0; i < len(json); i++ {
		c := json[i]
		switch {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
			if depth > l.Nesting {
				return &LimitError{"an event is nested too deeply", "nesting", l.Nesting}
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return nil
}

// pace counts a source's events a second. It reads the clock only when the count is reached.
type pace struct {
	events int
	since  time.Time
}

func (p *pace) add(line []byte, l *Limits) error {
	p.events += 1 + len(line)>>11
	if p.events <= l.EventsPerSecond {
		return nil
	}
	if time.Since(p.since) < time.Second {
		return &LimitError{"events come too fast", "eventsPerSecond", l.EventsPerSecond}
	}
	*p = pace{since: time.Now()}
	return nil
}
