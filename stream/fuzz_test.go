package stream

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/testkit"
)

func fixtures(f *testing.F) (streams [][]byte) {
	files, _ := filepath.Glob(testkit.Root("testdata", "streams", "*.sse"))
	require.NotEmpty(f, files)
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(f, err)
		streams = append(streams, content)
	}
	return streams
}

func FuzzLayoutAgreesWithLibrary(f *testing.F) {
	for line := range bytes.Lines(bytes.Join(fixtures(f), nil)) {
		if data, ok := bytes.CutPrefix(bytes.TrimSpace(line), []byte("data: ")); ok {
			for _, value := range []string{`:0`, `:10`, `:01`, `:1.5`, `:1.`, `:-1`, `:1e3`, `:"1"`, `:"\u0031"`, `:null`, `:true`, `:{}`, `:1234567890123456789`} {
				f.Add(data, bytes.ReplaceAll(data, []byte(":1,"), []byte(value+",")))
				f.Add(data, bytes.ReplaceAll(data, []byte(":false"), []byte(value)))
			}
		}
	}
	f.Fuzz(func(t *testing.T, earlier, line []byte) {
		fast, slow := parser{limits: DefaultLimits()}, parser{limits: DefaultLimits()}
		_ = fast.parse(earlier)
		fastErr, slowErr := fast.parse(line), slow.parseWithLibrary(line)
		require.Equal(t, slowErr == nil, fastErr == nil, "library: %v, layout: %v", slowErr, fastErr)
		if slowErr == nil {
			require.True(t, slices.Equal(slow.event.votes, fast.event.votes))
			slow.event.votes, fast.event.votes = nil, nil
			require.Equal(t, slow.event, fast.event)
		}
	})
}

func TestRepeatedLayoutTakesTheFastPath(t *testing.T) {
	for line := range bytes.Lines(testkit.Testdata(t, "streams/hystrix.sse")) {
		if data, ok := bytes.CutPrefix(bytes.TrimSpace(line), []byte("data: ")); ok {
			p := parser{limits: DefaultLimits()}
			require.NoError(t, p.parse(data))
			other := bytes.ReplaceAll(bytes.ReplaceAll(data, []byte(`\"`), nil), []byte(":1,"), []byte(":4321,"))
			require.True(t, p.layouts[p.lastLayout].match(other, &p.event))
		}
	}
}

// Whatever a feed accepts, the next tier must accept too.
func FuzzWhatIsReadCanBePassedOn(f *testing.F) {
	for _, stream := range fixtures(f) {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		feed := NewFeed("host", nil, DefaultLimits())
		if err := feed.Read(bytes.NewReader(stream)); err != nil {
			require.ErrorAs(t, err, new(*LimitError))
			return
		}
		snapshot := feed.Snapshot()
		snapshot.Via = map[string]int64{"turbine": 0}
		next := NewFeed("tier", nil, DefaultLimits())
		require.NoError(t, next.Read(bytes.NewReader(appendNative(nil, snapshot, time.Now()))))
		require.NoError(t, next.Status().LastBroken)
		require.Len(t, next.Snapshot().Series, len(snapshot.Series))
		require.NotEmpty(t, appendHystrix(nil, snapshot, time.Now()))
	})
}
