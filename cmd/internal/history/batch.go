package history

import (
	"bytes"
	"compress/flate"
	"encoding/gob"
	"slices"
	"strings"

	"github.com/fusebox/fusebox/cmd/internal/history/span"
	"github.com/fusebox/fusebox/cmd/internal/history/store"
	"github.com/fusebox/fusebox/internal/varint"
)

// batch is records that are in no segment yet. Its points are all of one second, or have only levels.
type batch struct {
	blocks map[blockID][]byte
	bytes  int64
	// written is when its records were made.
	written span.Span
	encoder encoder
}

type blockID struct {
	kind *kind
	key  store.Key
}

func newBatch() *batch { return &batch{blocks: map[blockID][]byte{}} }

func (b *batch) addRecords(id blockID, records []byte) {
	b.blocks[id] = append(b.blocks[id], records...)
	b.bytes += int64(len(records))
}

func (b *batch) takeEncoded(id blockID) {
	b.addRecords(id, b.encoder.block)
	b.encoder.block = b.encoder.block[:0]
}

func (b *batch) addPoint(command store.Key, p *Point) {
	b.encoder.point(p)
	b.takeEncoded(blockID{secondPoints, command})
}

func (b *batch) addTransition(cluster store.Key, t *Transition) {
	b.encoder.transition(t)
	b.takeEncoded(blockID{transitionRecords, cluster})
}

func (b *batch) addInterval(owner store.Key, i interval) {
	b.encoder.interval(&i)
	b.takeEncoded(blockID{intervalRecords, owner})
}

func (b *batch) addBatch(other *batch, now int64) {
	for id, records := range other.blocks {
		b.addRecords(id, records)
	}
	if b.written.To == 0 {
		b.written.From = now
	}
	b.written.To = now + 1
}

// entry is one write to the journal. The state vouches for the records, so they are saved as one.
type entry struct {
	State *state
	// Named has the commands whose names were first seen since the last entry.
	Named []commandName
}

// entryEncoder keeps its compressor, which is large.
type entryEncoder struct{ compressor *flate.Writer }

func (e *entryEncoder) encode(saved entry, records *batch) []byte {
	var packed bytes.Buffer
	if e.compressor == nil {
		e.compressor, _ = flate.NewWriter(nil, flate.BestSpeed)
	}
	// These fail only for types that gob cannot take, and for writers that fail.
	e.compressor.Reset(&packed)
	_ = gob.NewEncoder(e.compressor).Encode(saved)
	_ = e.compressor.Close()

	b := varint.AppendText(make([]byte, 0, packed.Len()+int(records.bytes)+16*len(records.blocks)), packed.Bytes())
	for id, block := range records.blocks {
		b = varint.AppendText(varint.AppendText(varint.AppendInt(b, slices.Index(kinds, id.kind)), id.key[:]), block)
	}
	return b
}

// decodeEntry adds an entry's records to a batch, and returns the rest of it.
func decodeEntry(content []byte, into *batch) (saved entry, err error) {
	r := varint.Reader{Rest: string(content)}
	if err := gob.NewDecoder(flate.NewReader(strings.NewReader(r.Text()))).Decode(&saved); err != nil {
		return entry{}, err
	}
	for r.More() {
		id := blockID{kind: kinds[r.IntUpTo(int64(len(kinds))-1)]}
		copy(id.key[:], r.Text())
		into.addRecords(id, []byte(r.Text()))
	}
	return saved, nil
}
