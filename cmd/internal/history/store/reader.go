package store

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sort"

	"github.com/fusebox/fusebox/internal/varint"
)

// ErrDamaged means that a block or an index is not as it was written. [Store.Damaged] lists its file.
var ErrDamaged = errors.New("damaged")

// Reader reads a segment. It must be closed.
type Reader struct {
	Segment
	// Texts has what was given to [Writer.Place].
	Texts []string

	store   *Store
	file    *os.File
	entries string
}

// Read opens a segment. Call it within [Store.View], or from the goroutine that replaces segments.
func (s *Store) Read(segment Segment) (*Reader, error) {
	file, err := os.Open(s.path(segment.name()))
	if errors.Is(err, os.ErrNotExist) {
		s.noteDamage(segment.name())
		return nil, ErrDamaged
	}
	if err != nil {
		return nil, err
	}
	r := &Reader{Segment: segment, store: s, file: file}
	index, whole := r.readIndex(0)
	if !whole {
		index, whole = r.readIndex(1)
	}
	if !whole {
		r.Close()
		return nil, ErrDamaged
	}
	fields := varint.Reader{Rest: string(index)}
	r.entries = fields.Text()
	for fields.More() {
		r.Texts = append(r.Texts, fields.Text())
	}
	return r, nil
}

// readIndex reads copy 0 or 1 of the index.
func (r *Reader) readIndex(number int64) (index []byte, whole bool) {
	const lengthsBytes = 8
	end := r.Bytes - lengthsBytes
	field := r.readAt(end+4*number, 4)
	if field != nil {
		length := int64(binary.BigEndian.Uint32(field))
		content, state := readFrame(r.readAt(end-(number+1)*length, length))
		if state == frameWhole && int64(frameHeaderBytes+len(content)) == length {
			return content, true
		}
	}
	r.store.noteDamage(r.name())
	return nil, false
}

// readAt returns nil unless the file has all those bytes, and the disk can read them.
func (r *Reader) readAt(offset, length int64) []byte {
	if offset < 0 || offset+length > r.Bytes {
		return nil
	}
	b := make([]byte, length)
	_, err := io.ReadFull(io.NewSectionReader(r.file, offset, length), b)
	if err != nil {
		return nil
	}
	return b
}

// Close closes the file.
func (r *Reader) Close() { _ = r.file.Close() }

func (r *Reader) keyAt(i int) string { return r.entries[i*indexEntryBytes:][:len(Key{})] }

// Keys returns the keys that have a block, in rising order.
func (r *Reader) Keys() []Key {
	keys := make([]Key, len(r.entries)/indexEntryBytes)
	for i := range keys {
		copy(keys[i][:], r.keyAt(i))
	}
	return keys
}

// Block returns a key's block, which is empty if it has none. Its only error is [ErrDamaged].
func (r *Reader) Block(key Key) (string, error) {
	count := len(r.entries) / indexEntryBytes
	i := sort.Search(count, func(i int) bool { return r.keyAt(i) >= string(key[:]) })
	if i == count || r.keyAt(i) != string(key[:]) {
		return "", nil
	}
	entry := []byte(r.entries[i*indexEntryBytes:][len(key):indexEntryBytes])
	block := r.readAt(int64(binary.BigEndian.Uint64(entry)), int64(binary.BigEndian.Uint32(entry[8:])))
	if block == nil || checksum(block) != binary.BigEndian.Uint32(entry[12:]) {
		r.store.noteDamage(r.name())
		return "", ErrDamaged
	}
	return string(block), nil
}

// Check reads every byte of every segment, so that [Store.Damaged] is complete. Call it from the
// goroutine that replaces segments.
func (s *Store) Check(ctx context.Context) {
	for _, segment := range s.Segments() {
		if ctx.Err() != nil {
			return
		}
		r, err := s.Read(segment)
		if err != nil {
			continue
		}
		r.readIndex(1)
		for _, key := range r.Keys() {
			_, _ = r.Block(key)
		}
		r.Close()
	}
}
