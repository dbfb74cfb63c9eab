package store

import (
	"bufio"
	"encoding/binary"
	"os"

	"github.com/fusebox/fusebox/internal/varint"
)

// An entry of the index is a key, and its block's offset, length and checksum.
const indexEntryBytes = len(Key{}) + 8 + 4 + 4

// Writer writes a segment. It must end with [Writer.Finish].
type Writer struct {
	store   *Store
	segment Segment
	file    *os.File
	// out keeps its first error, and returns it from Flush.
	out     *bufio.Writer
	entries []byte
	texts   []byte
	places  map[string]int
}

// Create starts a segment, which counts once it is given to [Store.Commit] or [Store.Replace].
func (s *Store) Create(segment Segment) (*Writer, error) {
	file, err := s.createTemporary(segment.name())
	if err != nil {
		return nil, err
	}
	return &Writer{store: s, segment: segment, file: file, out: bufio.NewWriterSize(file, 64<<10), places: map[string]int{}}, nil
}

// Place returns the place of a text in [Reader.Texts], so that blocks need not repeat it.
func (w *Writer) Place(text string) int {
	place, known := w.places[text]
	if !known {
		place = len(w.places)
		w.places[text], w.texts = place, varint.AppendText(w.texts, text)
	}
	return place
}

// Add adds a key's block. Keys must come in rising order.
func (w *Writer) Add(key Key, block []byte) {
	w.entries = binary.BigEndian.AppendUint64(append(w.entries, key[:]...), uint64(w.segment.Bytes))
	w.entries = binary.BigEndian.AppendUint32(w.entries, uint32(len(block)))
	w.entries = binary.BigEndian.AppendUint32(w.entries, checksum(block))
	w.write(block)
}

func (w *Writer) write(b []byte) {
	_, _ = w.out.Write(b)
	w.segment.Bytes += int64(len(b))
}

// Finish ends the segment. If it is given an error, or meets one, it deletes the file and returns that.
func (w *Writer) Finish(err error) (Segment, error) {
	if err == nil {
		// No block can be read without the index, so that and its length are both there twice.
		index := appendFrame(nil, append(varint.AppendText(nil, w.entries), w.texts...))
		length := binary.BigEndian.AppendUint32(nil, uint32(len(index)))
		for _, part := range [][]byte{index, index, length, length} {
			w.write(part)
		}
		err = w.out.Flush()
	}
	return w.segment, w.store.finishTemporary(w.file, w.segment.name(), err)
}
