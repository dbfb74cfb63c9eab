package hystrix

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/internal/wire"
)

func FuzzLayoutAgreesWithLibrary(f *testing.F) {
	for line := range bytes.Lines(bytes.Join(testkit.Streams(f), nil)) {
		if data, ok := bytes.CutPrefix(bytes.TrimSpace(line), []byte("data: ")); ok {
			for _, value := range []string{`:0`, `:10`, `:01`, `:1.5`, `:1.`, `:-1`, `:1e3`, `:"1"`, `:"\u0031"`, `:null`, `:true`, `:{}`, `:1234567890123456789`} {
				f.Add(data, bytes.ReplaceAll(data, []byte(":1,"), []byte(value+",")))
				f.Add(data, bytes.ReplaceAll(data, []byte(":false"), []byte(value)))
			}
		}
	}
	f.Fuzz(func(t *testing.T, earlier, line []byte) {
		fast, slow := parser{limits: wire.DefaultLimits()}, parser{limits: wire.DefaultLimits()}
		_ = fast.parse(earlier)
		fastErr, slowErr := fast.parse(line), slow.parseWithLibrary(line)
		require.Equal(t, slowErr == nil, fastErr == nil, "library: %v, layout: %v", slowErr, fastErr)
		if slowErr == nil {
			require.True(t, slices.Equal(slow.event.hostCounts, fast.event.hostCounts))
			slow.event.hostCounts, fast.event.hostCounts = nil, nil
			require.Equal(t, slow.event, fast.event)
		}
	})
}

func TestRepeatedLayoutTakesTheFastPath(t *testing.T) {
	for line := range bytes.Lines(testkit.Testdata(t, "streams/hystrix.sse")) {
		if data, ok := bytes.CutPrefix(bytes.TrimSpace(line), []byte("data: ")); ok {
			p := parser{limits: wire.DefaultLimits()}
			require.NoError(t, p.parse(data))
			other := bytes.ReplaceAll(bytes.ReplaceAll(data, []byte(`\"`), nil), []byte(":1,"), []byte(":4321,"))
			require.True(t, p.layouts[p.lastLayout].match(other, &p.event))
		}
	}
}
