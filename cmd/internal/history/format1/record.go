package format1

import (
	"encoding/binary"
	"hash/crc32"
	"time"

	"github.com/fusebox/fusebox/internal/varint"
)

// A key is Unix milliseconds, and then the hash of what the record is about.
const timeBytes, idBytes = 6, 10

// Point is one command over a stretch of time.
type Point struct {
	// ID is the hash of the cluster and the command.
	ID                             [idBytes]byte
	Time                           time.Time
	Seconds, OpenSeconds           int64
	Hosts, OpenHosts, MissingHosts int64
	// Millionths has the successes, failures, timeouts, rejections, short circuits and bad requests.
	Millionths [6]int64
	// Latency is the mean, p50, p90, p99 and maximum in microseconds, or -1 where unknown.
	Latency            [5]int64
	Partial, Estimated bool
	Worst, Slowest     string
}

// Transition is a circuit that opened or closed.
type Transition struct {
	Time                       time.Time
	Sequence                   int64
	Open                       bool
	Cluster, Command, Instance string
}

// Points visits the points of the bucket 1s, 10s, 1m or 10m, oldest first.
func (f *File) Points(bucket string, visit func(*Point)) {
	f.records(bucket, func(at time.Time, id []byte, r *varint.Reader) {
		p := Point{ID: [idBytes]byte(id), Time: at}
		for _, field := range []*int64{&p.Seconds, &p.OpenSeconds, &p.Hosts, &p.OpenHosts, &p.MissingHosts} {
			*field = r.Signed()
		}
		const badRequests = len(p.Millionths) - 1
		for i := range badRequests {
			p.Millionths[i] = r.Signed()
		}
		for i := range p.Latency {
			p.Latency[i] = r.Signed()
		}
		p.Partial, p.Estimated = r.Signed() != 0, r.Signed() != 0
		p.Worst, p.Slowest = readText(r), readText(r)
		// The first release ended the record here, which reads as 0.
		p.Millionths[badRequests] = r.Signed()
		visit(&p)
	})
}

// Transitions visits the transitions, oldest first.
func (f *File) Transitions(visit func(*Transition)) {
	f.records("transitions", func(at time.Time, _ []byte, r *varint.Reader) {
		visit(&Transition{Time: at, Sequence: r.Signed(), Open: r.Signed() != 0, Cluster: readText(r), Command: readText(r), Instance: readText(r)})
	})
}

// records visits those that pass their checksum, and are in order.
func (f *File) records(bucket string, visit func(at time.Time, id []byte, fields *varint.Reader)) {
	var previous string
	f.each(bucket, func(key, value []byte) {
		end := len(value) - crc32.Size
		if len(key) != timeBytes+idBytes || end < 0 || string(key) <= previous ||
			binary.BigEndian.Uint32(value[end:]) != crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value[:end]) {
			f.Damaged = true
			return
		}
		previous = string(key)
		millis := binary.BigEndian.Uint64(key) >> (8 * (8 - timeBytes))
		visit(time.UnixMilli(int64(millis)), key[timeBytes:], &varint.Reader{Rest: string(value[:end])})
	})
}

func readText(r *varint.Reader) string {
	length := max(0, min(r.Signed(), int64(len(r.Rest))))
	text := r.Rest[:length]
	r.Rest = r.Rest[length:]
	return text
}
