package feed_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/cmd/internal/feed"
	"github.com/fusebox/fusebox/internal/testkit"
)

// BenchmarkReadStream reads 30 frames of 20 commands, no two of them alike.
func BenchmarkReadStream(b *testing.B) {
	for name, encoding := range map[string]string{"hystrix": asHystrix, "native": asNative} {
		b.Run(name, func(b *testing.B) {
			var frames strings.Builder
			for _, snapshot := range testkit.BusySnapshots(30, 20) {
				if encoding == asNative {
					frames.Write(testkit.NativeEvents(oneHost(), testkit.Delta(1, time.Now(), snapshot.Series...)))
				} else {
					frames.WriteString(encode(snapshot, encoding))
				}
			}
			var f *feed.Feed
			b.SetBytes(int64(frames.Len()))
			b.ReportAllocs()
			for b.Loop() {
				f = newFeed(func() {}, new(output))
				if err := f.ReadStream(strings.NewReader(frames.String())); err != nil {
					b.Fatal(err)
				}
			}
			require.Zero(b, f.Status().Broken)
		})
	}
}
