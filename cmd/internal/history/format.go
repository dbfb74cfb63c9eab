package history

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// docs/history.md describes this format. A number can be added at the end of a record; any other
// change needs a new version and a migration.
const formatVersion = 1

var (
	metaBucket, versionKey = []byte("meta"), []byte("version")
	transitionsBucket      = []byte("transitions")
	errDamagedRecord       = errors.New("a record fails its checksum")
)

// id stands for a command or a transition in a key.
type id [10]byte

func idOf(names ...string) id {
	var text []byte
	for _, name := range names {
		text = appendText(text, name)
	}
	digest := sha256.Sum256(text)
	return id(digest[:])
}

// Keys start with the time, so that writing only appends and dropping old data only trims.
const timeBytes = 6

func timeKey(t time.Time) []byte {
	return binary.BigEndian.AppendUint64(make([]byte, 0, 8+len(id{})), uint64(max(0, t.UnixMilli())))[8-timeBytes:]
}

func recordKey(t time.Time, of id) []byte { return append(timeKey(t), of[:]...) }

func timeOf(key []byte) time.Time {
	var padded [8]byte
	copy(padded[8-timeBytes:], key)
	return time.UnixMilli(int64(binary.BigEndian.Uint64(padded[:])))
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

func appendChecksum(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(value, crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value))
}

func checksumMatches(key, value []byte) bool {
	n := len(value) - crc32.Size
	return n >= 0 && binary.BigEndian.Uint32(value[n:]) == crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value[:n])
}

// codec writes or reads a record, so that its fields are listed once.
type codec struct {
	bytes   []byte
	reading bool
}

// reader returns a codec for a stored value. Numbers past its last field read as 0.
func reader(value []byte) *codec { return &codec{value[:max(0, len(value)-crc32.Size)], true} }

func (c *codec) numbers(fields ...*int64) {
	for _, field := range fields {
		if !c.reading {
			c.bytes = binary.AppendVarint(c.bytes, *field)
			continue
		}
		var n int
		*field, n = binary.Varint(c.bytes)
		c.bytes = c.bytes[max(0, n):]
	}
}

func (c *codec) flags(fields ...*bool) {
	for _, field := range fields {
		n := metrics.Flag(*field)
		c.numbers(&n)
		*field = n != 0
	}
}

func (c *codec) texts(fields ...*string) {
	for _, field := range fields {
		length := int64(len(*field))
		c.numbers(&length)
		if !c.reading {
			c.bytes = append(c.bytes, *field...)
			continue
		}
		length = max(0, min(length, int64(len(c.bytes))))
		*field, c.bytes = string(c.bytes[:length]), c.bytes[length:]
	}
}

func (p *Point) code(c *codec) {
	c.numbers(&p.Seconds, &p.OpenSeconds, &p.Hosts, &p.OpenHosts, &p.MissingHosts)
	const badRequests = len(p.calls) - 1
	for i := range badRequests {
		c.numbers(&p.calls[i])
	}
	for i := range p.Latency {
		c.numbers(&p.Latency[i])
	}
	c.flags(&p.Partial, &p.Estimated)
	c.texts(&p.Worst, &p.Slowest)
	c.numbers(&p.calls[badRequests])
}

func (t *Transition) code(c *codec) {
	c.numbers(&t.Seq)
	c.flags(&t.Open)
	c.texts(&t.Cluster, &t.Command, &t.Instance)
}

// record is a key and its value, for one bucket.
type record struct{ bucket, key, value []byte }

func newRecord(bucket, key []byte, code func(*codec)) record {
	c := codec{bytes: make([]byte, 0, 64)}
	code(&c)
	return record{bucket, key, appendChecksum(key, c.bytes)}
}
