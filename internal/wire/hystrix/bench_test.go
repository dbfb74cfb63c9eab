package hystrix

import (
	"bytes"
	"testing"
	"time"

	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/internal/wire"
)

func BenchmarkAppend(b *testing.B) {
	snapshot, now := testkit.BusySnapshots(1, 20)[0], time.Now()
	var frame []byte
	b.ReportAllocs()
	for b.Loop() {
		frame = Append(frame[:0], snapshot, now)
	}
}

// BenchmarkParse compares the two ways of reading one event.
func BenchmarkParse(b *testing.B) {
	line, _, _ := bytes.Cut(Append(nil, testkit.BusySnapshots(1, 1)[0], time.Now()), []byte("\n"))
	data, p := bytes.TrimPrefix(line, []byte("data: ")), parser{limits: wire.DefaultLimits()}
	for name, parse := range map[string]func([]byte) error{"layout": p.parse, "library": p.parseWithLibrary} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := parse(data); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
