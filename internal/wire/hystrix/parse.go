package hystrix

import (
	"bytes"

	"github.com/go-faster/jx"

	"github.com/fusebox/fusebox/internal/wire"
)

// parser turns Hystrix's JSON into events. It belongs to one connection, whose layouts it learns.
type parser struct {
	limits *wire.Limits
	event  event
	json   jx.Decoder
	// line and spans are what the library parsed last: all of it, and where the values were.
	line  []byte
	spans []span
	// layouts has one entry for each kind of series, and one for all other events.
	layouts    [len(eventTypes) + 1]layout
	lastLayout int
}

type span struct {
	slot       slot
	start, end int
}

// parse fills in p.event.
func (p *parser) parse(line []byte) error {
	for i := range p.layouts {
		at := (p.lastLayout + i) % len(p.layouts)
		if p.layouts[at].match(line, &p.event) {
			p.lastLayout = at
			return nil
		}
	}
	if err := p.parseWithLibrary(line); err != nil {
		return err
	}
	p.lastLayout = len(eventTypes)
	if kind, ok := p.event.kind(); ok {
		p.lastLayout = int(kind)
	}
	p.layouts[p.lastLayout].learn(line, p.spans)
	return nil
}

func (p *parser) parseWithLibrary(line []byte) error {
	if err := p.limits.CheckNesting(line); err != nil {
		return err
	}
	p.event.reset()
	p.line, p.spans = line, p.spans[:0]
	p.json.ResetBytes(line)
	if err := p.readObject(false); err != nil {
		return wire.Cause(err)
	}
	return wire.ExpectEnd(&p.json)
}

func (p *parser) readObject(wrapped bool) error {
	return p.json.ObjBytes(func(d *jx.Decoder, key []byte) error {
		f, known := fieldsByKey[string(key)]
		isObject := d.Next() == jx.Object
		switch {
		case f.form >= percentilesForm && isObject:
			return p.readPercentiles(f.slot)
		case f.form >= percentilesForm:
			// Not a span: an object in its place next time must not pass for a match.
			return d.Skip()
		case known:
			return p.readValue(f.slot)
		case isObject && !wrapped && string(key) == "data":
			// Turbine Stream puts the event beside its origin.
			return p.readObject(true)
		default:
			return p.readValue(ignored)
		}
	})
}

func (p *parser) readPercentiles(first slot) error {
	return p.json.ObjBytes(func(_ *jx.Decoder, key []byte) error {
		if percentile, ok := percentilesByKey[string(key)]; ok {
			return p.readValue(first + slot(percentile))
		}
		return p.readValue(ignored)
	})
}

func (p *parser) readValue(s slot) error {
	raw, err := p.json.Raw()
	if err != nil {
		return err
	}
	value := bytes.TrimSpace(raw)
	// An object or array that we ignore stays part of the layout's fixed text.
	if s != ignored || (value[0] != '{' && value[0] != '[') {
		// The value is a slice of the line, so their capacities tell its place.
		start := cap(p.line) - cap(value)
		p.spans = append(p.spans, span{s, start, start + len(value)})
	}
	return p.event.set(s, value)
}
