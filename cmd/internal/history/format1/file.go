// Package format1 reads the history.db of earlier releases, which is a bbolt database.
//
// It reads the pages itself. The bbolt library trusts them, so one flipped bit can make it loop for ever
// or pass over most of a bucket in silence. Here no page is visited twice, every offset is checked, and
// damage costs only what lies under the page that it is in.
package format1

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"math/bits"
	"os"
	"strconv"
)

// bbolt writes numbers in the machine's own order.
var order = binary.NativeEndian

const (
	// A page starts with its id, flags, count of elements, and count of further pages.
	pageHeaderBytes = 16
	elementBytes    = 16
	branchFlag      = 1
	leafFlag        = 2
	// A bucket's value starts with its root page, or 0 if the page follows in the value, and a sequence.
	bucketHeaderBytes = 16
	// maxDepth is far beyond any true tree.
	maxDepth = 32
)

// ErrUnreadable means that nothing at all can be read from the file.
var ErrUnreadable = errors.New("damaged, or not a history")

// File is an open history.db.
type File struct {
	// Version is the format that the file states, or 0 if that cannot be read.
	Version int
	// ID changes with every write to the file.
	ID string
	// Damaged is set once a read has had to leave something out.
	Damaged bool

	file           *os.File
	size, pageSize uint64
	buckets        map[string][]byte
	visited        map[uint64]bool
}

// Open reads the list of buckets. It never writes.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file, buckets: map[string][]byte{}, visited: map[uint64]bool{}}
	info, err := file.Stat()
	if err == nil && info.Size() > 0 {
		f.size = uint64(info.Size())
		err = f.readBuckets()
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Close closes the file.
func (f *File) Close() { _ = f.file.Close() }

func (f *File) readBuckets() error {
	root, found := f.readMeta()
	if !found {
		return ErrUnreadable
	}
	f.walk(f.page(root), nil, 0, func(name, value []byte) { f.buckets[f.bucketName(name)] = value })
	if f.Damaged && len(f.buckets) == 0 {
		return ErrUnreadable
	}
	f.each("meta", func(key, value []byte) {
		if string(key) == "version" {
			f.Version, _ = strconv.Atoi(string(value))
		}
	})
	f.Damaged = f.Damaged || (f.Version == 0 && len(f.buckets) > 0)
	return nil
}

// readMeta takes the newer of the two meta pages. The second is a page in, whatever size that is.
func (f *File) readMeta() (root uint64, found bool) {
	const magic, checkedBytes = 0xED0CDAED, 56
	var newest uint64
	whole := 0
	for _, offset := range []uint64{0, 4 << 10, 8 << 10, 16 << 10, 32 << 10, 64 << 10} {
		meta := f.readAt(offset+pageHeaderBytes, checkedBytes+8)
		if meta == nil || order.Uint32(meta) != magic {
			continue
		}
		sum := fnv.New64a()
		_, _ = sum.Write(meta[:checkedBytes])
		if sum.Sum64() != order.Uint64(meta[checkedBytes:]) {
			continue
		}
		whole++
		transaction := order.Uint64(meta[48:])
		if transaction >= newest {
			newest, root, f.pageSize = transaction, order.Uint64(meta[16:]), uint64(order.Uint32(meta[8:]))
			f.ID = fmt.Sprintf("%d-%x", f.size, sum.Sum64())
		}
	}
	f.Damaged = whole < 2
	return root, whole > 0 && f.pageSize >= pageHeaderBytes
}

// bucketName mends a name in which one bit has flipped.
func (f *File) bucketName(name []byte) string {
	for _, known := range []string{"meta", "1s", "10s", "1m", "10m", "transitions"} {
		if len(known) != len(name) {
			continue
		}
		flipped := 0
		for i := range name {
			flipped += bits.OnesCount8(name[i] ^ known[i])
		}
		if flipped <= 1 {
			f.Damaged = f.Damaged || flipped > 0
			return known
		}
	}
	f.Damaged = true
	return string(name)
}

func (f *File) readAt(offset, length uint64) []byte {
	if offset > f.size || length > f.size-offset {
		return nil
	}
	b := make([]byte, length)
	_, err := f.file.ReadAt(b, int64(offset))
	if err != nil {
		return nil
	}
	return b
}

// page returns nil for a page that is out of range, has been visited, or is not the one asked for.
func (f *File) page(id uint64) []byte {
	if id >= f.size/f.pageSize || f.visited[id] {
		return nil
	}
	page := f.readAt(id*f.pageSize, f.pageSize)
	if page == nil || order.Uint64(page) != id {
		return nil
	}
	further := uint64(order.Uint32(page[12:]))
	if further > 0 {
		return f.readAt(id*f.pageSize, (1+further)*f.pageSize)
	}
	return page
}

// each visits a bucket's keys and values in order.
func (f *File) each(bucket string, visit func(key, value []byte)) {
	value, exists := f.buckets[bucket]
	switch {
	case !exists:
	case len(value) < bucketHeaderBytes:
		f.Damaged = true
	case len(value) > bucketHeaderBytes:
		f.walk(value[bucketHeaderBytes:], nil, 0, visit)
	default:
		f.walk(f.page(order.Uint64(value)), nil, 0, visit)
	}
}

// walk visits all that is under a page. firstKey is what its parent says that it starts with.
func (f *File) walk(page, firstKey []byte, depth int, visit func(key, value []byte)) {
	if len(page) < pageHeaderBytes || depth > maxDepth {
		f.Damaged = true
		return
	}
	flags, count := order.Uint16(page[8:]), int(order.Uint16(page[10:]))
	if (flags != branchFlag && flags != leafFlag) || pageHeaderBytes+count*elementBytes > len(page) || (count == 0 && firstKey != nil) {
		f.Damaged = true
		return
	}
	for i := range count {
		key, value, child, offset := readElement(page[pageHeaderBytes+i*elementBytes:], flags)
		// A pointer that has changed may lead to a page that is whole, but old or of another bucket.
		if i == 0 && firstKey != nil && !bytes.Equal(key, firstKey) {
			f.Damaged = true
			return
		}
		f.visited[order.Uint64(page)] = true
		// The first key follows the last element, which shows up a count that has changed.
		f.Damaged = f.Damaged || key == nil || (i == 0 && offset != uint64(count*elementBytes))
		switch {
		case key == nil:
		case flags == branchFlag:
			f.walk(f.page(child), key, depth+1, visit)
		default:
			visit(key, value)
		}
	}
}

// readElement is given the page from the element on. The key is nil if it is out of range.
func readElement(rest []byte, flags uint16) (key, value []byte, child, offset uint64) {
	number := func(at int) uint64 { return uint64(order.Uint32(rest[at:])) }
	offset, keyBytes, valueBytes := number(4), number(8), number(12)
	if flags == branchFlag {
		offset, keyBytes, valueBytes, child = number(0), number(4), 0, order.Uint64(rest[8:])
	}
	if keyBytes == 0 || offset+keyBytes+valueBytes > uint64(len(rest)) {
		return nil, nil, 0, offset
	}
	return rest[offset:][:keyBytes], rest[offset+keyBytes:][:valueBytes], child, offset
}
