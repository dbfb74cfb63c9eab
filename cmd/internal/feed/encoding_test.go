package feed_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/cmd/internal/feed"
	"github.com/fusebox/fusebox/internal/push"
	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/internal/wire"
	"github.com/fusebox/fusebox/internal/wire/native"
	m "github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

func TestMain(main *testing.M) { testkit.Main(main) }

const ms = time.Millisecond

type fixedSnapshot struct{ snapshot *m.Snapshot }

func (s fixedSnapshot) Snapshot() *m.Snapshot  { return s.snapshot }
func (fixedSnapshot) Changed() <-chan struct{} { return nil }

const asHystrix, asNative = "", "native-1"

// encode returns one frame.
func encode(snapshot *m.Snapshot, encoding string) string {
	over, cancel := context.WithCancel(context.Background())
	cancel()
	request, recorder := httptest.NewRequestWithContext(over, http.MethodGet, "/", nil), httptest.NewRecorder()
	request.Header.Set("Fusebox-Encoding", encoding)
	stream.Handler(fixedSnapshot{snapshot}).ServeHTTP(recorder, request)
	return recorder.Body.String()
}

func read(t testing.TB, text string) *feed.Feed {
	t.Helper()
	f := feed.New("host", func() {}, wire.DefaultLimits())
	require.NoError(t, f.ReadStream(strings.NewReader(text)))
	return f
}

func snapshotOf(f *feed.Feed) *m.Snapshot {
	var merger m.Merger
	f.AddTo(&merger)
	snapshot := merger.Take()
	snapshot.Origin = f.Status().Origin
	return snapshot
}

func oneHost(series ...m.Series) *m.Snapshot { return &m.Snapshot{Hosts: 1, Series: series} }

// everyKind has a different value in each field, so that no two can be swapped unnoticed.
func everyKind() *m.Snapshot {
	command := testkit.Command(`Get "user"`, 12*ms, m.Counts{m.Success: 60, m.Failure: 20, m.Timeout: 9})
	pool := m.Series{Key: m.Key{Kind: m.Pool, Name: "Users"}}
	collapser := m.Series{Key: m.Key{Kind: m.Collapser, Name: "Batch"}, Histogram: testkit.Command("", 4*time.Microsecond, m.Counts{m.Success: 3}).Histogram}
	snapshot := oneHost(command, pool, collapser)
	for i := range snapshot.Series {
		s := &snapshot.Series[i]
		for c := m.PoolRejected; c < m.NumOutcomes; c++ {
			s.Counts[c] = int64(c)
		}
		s.Levels = m.Levels{Hosts: 1, OpenHosts: m.Flag(i == 0), Active: 27, PeakActive: 28, Queued: 29, Workers: 30, CoreWorkers: 32, MaxWorkers: 33}
		s.Totals = m.Totals{PeakWorkers: 31, TasksStarted: 34, TasksCompleted: 35}
		for c := range m.NumRates {
			s.Rates.Set(c, float64(s.Counts[c]), m.DefaultWindow)
		}
		s.Settings.Include(setting.Window, 10000)
	}
	s := &snapshot.Series[0]
	s.Group, s.Pool, s.OpenSince = "Accounts", "Users", time.Now().Add(-3*time.Second)
	s.TotalLatency = testkit.Command("", 15*ms, m.Counts{m.Success: 89}).Histogram
	for id, value := range map[m.Setting]int64{
		setting.Timeout: 300, setting.VolumeThreshold: 20, setting.ErrorThreshold: 50, setting.SleepWindow: 5000, setting.CircuitEnabled: 1,
		setting.InterruptOnTimeout: 1, setting.MaxConcurrent: 64, setting.MaxConcurrentFallbacks: 32, setting.RequestLogEnabled: 1,
	} {
		s.Settings.Include(id, value)
	}
	snapshot.Origin = "7f3a"
	snapshot.Transitions = []m.Transition{{Instance: "host", Seq: 1, Command: s.Name, Open: true, At: s.OpenSince}}
	return snapshot
}

func TestEncodingsMatchTheirGoldenFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		testkit.Golden(t, "streams/hystrix.sse", encode(everyKind(), asHystrix))
		testkit.Golden(t, "streams/native.sse", encode(everyKind(), asNative))
	})
}

func TestNamesThatAreNotUTF8SpoilNoFrame(t *testing.T) {
	snapshot := oneHost(testkit.Command("a\xfe", ms, m.Counts{m.Success: 1}), testkit.Command("a\xff", ms, m.Counts{m.Success: 2}))
	for _, frame := range []string{encode(snapshot, asHystrix), encode(snapshot, asNative)} {
		assert.True(t, utf8.ValidString(frame))
		assert.Equal(t, map[string]int64{`a\xfe`: 1, `a\xff`: 2}, successes(read(t, frame)))
	}
	pushed := push.ParseReport("cluster=c%FF&instance=i%FE", nil)
	assert.Equal(t, `c\xff i\xfe`, pushed.Cluster+" "+pushed.Instance)
}

func TestNativeEncodingLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		other := snapshotOf(read(t, string(testkit.Testdata(t, "streams/turbine2.sse"))))
		other.MissingHosts, other.Partial, other.Via = 2, true, map[string]int64{"east": 0, "west": 1}
		other.Series[0].Worst = m.Outlier{Instance: "a", Calls: 3, Errors: 2, Mean: 1}
		for _, sent := range []*m.Snapshot{everyKind(), m.Merge(everyKind(), other, other)} {
			got, err := native.Decode([]byte(encode(sent, asNative)), wire.DefaultLimits())
			require.NoError(t, err)
			assert.Equal(t, sent, got)
		}
	})
}

// keysOf returns the keys of the first event of a type, in order.
func keysOf(t *testing.T, events, eventType string) (keys []string) {
	_, rest, _ := strings.Cut(events, `data: {"type":"`+eventType+`",`)
	decoder := json.NewDecoder(strings.NewReader("{" + rest))
	_, _ = decoder.Token()
	for decoder.More() {
		key, err := decoder.Token()
		require.NoError(t, err)
		require.NoError(t, decoder.Decode(new(any)))
		keys = append(keys, key.(string))
	}
	require.NotEmpty(t, keys)
	return keys
}

func TestEventsHaveExactlyJavasFields(t *testing.T) {
	java := string(testkit.Sample(t, "streams/java-1.5.18-instance1.sse"))
	for _, eventType := range []string{"HystrixCommand", "HystrixThreadPool", "HystrixCollapser"} {
		assert.Equal(t, keysOf(t, java, eventType), keysOf(t, encode(everyKind(), asHystrix), eventType))
	}
}

func TestRollupIsWrittenForAReaderThatDividesByHosts(t *testing.T) {
	rollup := m.Merge(
		oneHost(testkit.Command("Get", 10*ms, m.Counts{m.Success: 9900})),
		oneHost(testkit.Opened(testkit.Command("Get", time.Second, m.Counts{m.Failure: 100}))),
	)
	frame := encode(rollup, asHystrix)
	for _, field := range []string{
		`"reportingHosts":2`, `"errorPercentage":2,`, `"requestCount":10000,`, `"50":20,`, `"latencyExecute_mean":39,`,
		`"propertyValue_metricsRollingStatisticalWindowInMilliseconds":10000,`, `"isCircuitBreakerOpen":"{\"false\":1,\"true\":1}"`,
	} {
		assert.Contains(t, frame, field)
	}
	assert.Equal(t, figuresOf(&rollup.Series[0]), figuresOf(&snapshotOf(read(t, frame)).Series[0]), "and we read it back")
}

func TestErrorPercentageIsNotTruncatedByFloats(t *testing.T) {
	assert.Contains(t, encode(oneHost(testkit.Command("Get", ms, m.Counts{m.Success: 71, m.Failure: 29})), asHystrix), `"errorPercentage":29,`)
}

func TestNamesStayText(t *testing.T) {
	name := "<b>订单\"\\\n\ndata: {}\u2028"
	for _, encoding := range []string{asHystrix, asNative} {
		f := read(t, encode(oneHost(testkit.Command(name, ms, m.Counts{})), encoding))
		assert.Zero(t, f.Status().Broken)
		assert.Equal(t, name, snapshotOf(f).Series[0].Name)
	}
}

func TestBrokenNativeEventLeavesTheLastGoodOne(t *testing.T) {
	good := encode(oneHost(testkit.Command("Get", ms, m.Counts{m.Success: 7})), asNative)
	for reason, data := range map[string]string{
		"version 2":            `{"version":2}`,
		"without a version":    `{"series":[]}`,
		"without a name":       `{"version":1,"series":[{"kind":"command"}]}`,
		"listed twice":         `{"version":1,"series":[{"kind":"pool","name":"a"},{"kind":"pool","name":"b"},{"kind":"pool","name":"a"}]}`,
		"-1 is outside":        `{"version":1,"series":[{"kind":"command","name":"a","counts":{"success":-1}}]}`,
		"too large to be true": `{"version":1,"series":[{"kind":"command","name":"a","counts":{"success":10000000000}}]}`,
		"malformed histogram":  `{"version":1,"series":[{"kind":"command","name":"a","histogram":{"samples":"BQ=="}}]}`,
		"text after":           `{"version":1} x`,
	} {
		f := read(t, good+"event: fusebox\ndata: "+data+"\n\n")
		require.ErrorContains(t, f.Status().LastBroken, reason)
		assert.NotContains(t, f.Status().LastBroken.Error(), "callback")
		assert.EqualValues(t, 7, snapshotOf(f).Series[0].Counts[m.Success])
	}
}

func TestNativeReaderSkipsWhatItDoesNotKnow(t *testing.T) {
	f := read(t, "event: fusebox\n"+`data: {"version":1,"hosts":1,"new":[1],"series":[{"kind":"new","name":"x"},`+
		`{"kind":"command","name":"Get","new":{},"counts":{"success":50,"new":1},"histogram":{"samples":"C2Q="}}]}`+"\n\n")
	require.Len(t, snapshotOf(f).Series, 1)
	assert.Equal(t, figures{hosts: 1, calls: 50, perSecond: 5, p50: 0.01}, figuresOf(&snapshotOf(f).Series[0]))
}
