package feed_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/cmd/internal/feed"
	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/internal/wire"
	m "github.com/fusebox/fusebox/metrics"
)

type figures struct {
	hosts, open, calls, errors int64
	// p50 is in milliseconds, and -1 if unknown.
	perSecond, p50 float64
}

func figuresOf(s *m.Series) figures {
	f := figures{s.Levels.Hosts, s.Levels.OpenHosts, s.Counts.Calls(), s.Counts.Errors(), s.Rates.CallsPerSecond(), -1}
	if values, known := s.Histogram.Percentiles(); known {
		f.p50 = float64(values[m.P50]) / 1000
	}
	return f
}

func TestCapturesOfOtherPrograms(t *testing.T) {
	// The figures were read from each file's last event for the command, with another JSON parser.
	for _, c := range []struct {
		file           string
		events, series int
		command        string
		want           figures
	}{
		{"java-1.5.18-instance1.sse", 144, 8, "Search", figures{1, 0, 161, 50, 16.1, 55}},
		{"java-1.5.18-instance2.sse", 144, 8, "ChargeCard", figures{1, 1, 202, 202, 20.2, 22}},
		{"afex-hystrix-go.sse", 66, 6, "search", figures{1, 0, 355, 158, 35.5, 5}},
		{"opossum-9.0.0.sse", 44, 4, "search", figures{1, 0, 243, 45, 24.3, 56}},
		{"netflix-2012.sse", 9, 8, "GetOrderCommand", figures{1, 0, 1, 0, 0.1, 98}},
		{"netflix-2014.sse", 60, 2, "SubscriberGetAccount", figures{1, 0, 631, 0, 63.1, 2}},
		{"turbine-1.0.0-of-java-instances.sse", 37, 8, "ChargeCard", figures{3, 1, 526, 214, 52.6, 20.3}},
	} {
		t.Run(c.file, func(t *testing.T) {
			f := read(t, string(testkit.Sample(t, "streams/"+c.file)))
			status := f.Status()
			require.NoError(t, status.LastBroken)
			assert.EqualValues(t, c.events, status.Events)
			assert.Equal(t, c.series, status.Series)
			assert.Equal(t, c.want.hosts, snapshotOf(f).Hosts)
			assert.Equal(t, c.want, figuresOf(snapshotOf(f).Find(m.Command, c.command)))
		})
	}
}

func TestEachEmittersHabitsAreUndone(t *testing.T) {
	for file, want := range map[string]figures{
		"turbine1":   {2, 1, 200, 20, 20, 20},
		"turbine2":   {4, 1, 400, 40, 40, 20},
		"envoy":      {1, 0, 50, 5, 5, 20},
		"opossum":    {1, 0, 100, 10, 10, 20},
		"hystrix-go": {1, 0, 100, 10, 10, 20},
		"hystrixjs":  {1, 0, 100, 10, 10, 22},
		"steeltoe":   {1, 0, 600, 0, 10, -1},
	} {
		t.Run(file, func(t *testing.T) {
			f := read(t, string(testkit.Testdata(t, "streams/"+file+".sse")))
			require.NoError(t, f.Status().LastBroken)
			snapshot := snapshotOf(f)
			command := &snapshot.Series[0]
			assert.Equal(t, want, figuresOf(command))
			assert.Equal(t, want.hosts, snapshot.Hosts)
			assert.Zero(t, command.Counts[m.BadRequest])
			assert.False(t, command.Histogram.Exact())
			if timeout, _ := command.Settings.Get(setting.Timeout); strings.HasPrefix(file, "turbine") {
				assert.Equal(t, m.Range{Min: 750, Max: 750}, timeout)
			}
		})
	}
}

func TestBadRequestsAreCallsForEveryEmitter(t *testing.T) {
	for name, text := range map[string]string{
		"Hystrix": `data: {"type":"HystrixCommand","name":"A","rollingCountSuccess":2,"rollingCountFailure":2,"rollingCountBadRequests":96}`,
		"native":  encode(oneHost(testkit.Series(m.Command, "A", m.Counts{m.Success: 2, m.Failure: 2, m.BadRequest: 96})), asNative),
	} {
		snapshot := snapshotOf(read(t, text+"\n\n"))
		assert.Equal(t, figures{1, 0, 100, 2, 10, -1}, figuresOf(&snapshot.Series[0]), name)
		assert.Contains(t, encode(snapshot, asHystrix), `"errorPercentage":2,"errorCount":2,"requestCount":4,"rollingCountBadRequests":96`, name)
	}
	equal := `data: {"type":"HystrixCommand","name":"A","rollingCountFailure":5,"rollingCountBadRequests":5,"propertyValue_executionIsolationStrategy":"THREAD"}`
	assert.EqualValues(t, 10, snapshotOf(read(t, equal)).Series[0].Counts.Calls(), "equal counts alone do not make it hystrixjs")
}

func command(name string, successes int) string {
	return fmt.Sprintf(`{"type":"HystrixCommand","name":%q,"rollingCountSuccess":%d}`, name, successes)
}

func successes(f *feed.Feed) map[string]int64 {
	byName := map[string]int64{}
	for _, series := range snapshotOf(f).Series {
		byName[series.Name] = series.Counts[m.Success]
	}
	return byName
}

func TestFramingVaries(t *testing.T) {
	a, b := command("A", 1), command("B", 2)
	for name, text := range map[string]string{
		"plain":          "data: " + a + "\n\ndata: " + b + "\n\n",
		"no space":       "data:" + a + "\n\ndata:" + b + "\n\n",
		"no blank lines": "data: " + a + "\ndata: " + b,
		"BOM and CRLF":   "\uFEFFdata: " + a + "\r\n\r\ndata: " + b + "\r\n\r\n",
		"pings":          "ping: \n\n: ping\n:\nid: 4\nretry: 100\ndata: " + a + "\n\ndata: {\"type\":\"ping\"}\n\ndata:\n\ndata: " + b + "\n\n",
		"named events":   "event: message\ndata: " + a + "\n\nevent: other\ndata: " + b + "\n\n",
		"several lines":  "data: " + strings.ReplaceAll(a, ",", ",\ndata: ") + "\n\ndata: " + b + "\n\n",
		"long line":      "data: " + a[:len(a)-1] + `,"extra":"` + strings.Repeat("x", 100_000) + "\"}\n\ndata: " + b[:len(b)-1] + strings.Repeat(" ", 150_000) + "}\ndata: " + a + strings.Repeat(" ", 20_000),
		"unknown type":   `data: {"type":"HystrixConfig","commands":{"A":{}}}` + "\n\ndata: " + a + "\n\ndata: " + b + "\n\n",
	} {
		f := newFeed(func() {}, new(output))
		require.NoError(t, f.ReadStream(iotest.OneByteReader(strings.NewReader(text))), name)
		assert.Equal(t, map[string]int64{"A": 1, "B": 2}, successes(f), name)
		assert.Zero(t, f.Status().Broken, name)
	}
}

func TestBrokenEventIsCountedAndSkipped(t *testing.T) {
	for _, broken := range []string{
		`{"type":"HystrixCommand","name":"A","rollingCou`, `not JSON`, `[1]`, `{"name":"A"}`, `{"type":"HystrixCommand"}`,
		command("A", -1), command("A", 1e15), command("A", 9) + "}", `{"type":"HystrixCommand","name":"A","rollingCountSuccess":"many"}`,
	} {
		for _, gap := range []string{"\n", "\n\n"} {
			f := read(t, "data: "+command("A", 1)+gap+"data: "+broken+gap+"data: "+command("B", 2)+gap)
			assert.Equal(t, map[string]int64{"A": 1, "B": 2}, successes(f), broken)
			assert.EqualValues(t, 1, f.Status().Broken, broken)
		}
	}
}

func TestSeriesThatIsNoLongerReportedAgesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := read(t, "data: "+command("Old", 1)+"\n")
		turbine := read(t, string(testkit.Testdata(t, "streams/turbine1.sse")))
		for range 12 {
			time.Sleep(time.Second)
			require.NoError(t, f.ReadStream(strings.NewReader("data: "+command("Current", 2)+"\n")))
		}
		assert.Equal(t, map[string]int64{"Current": 2}, successes(f))

		assert.Len(t, successes(turbine), 1, "Turbine 1 is silent about what has not changed")
		require.NoError(t, turbine.ReadStream(strings.NewReader(`data: {"type":"HystrixCommand","name":"PlaceOrder","reportingHosts":0}`)))
		assert.Empty(t, successes(turbine))
	})
}

func TestChangesInHystrixsEventsBecomeTransitions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		changes, out := 0, new(output)
		f := newFeed(func() { changes++ }, out)
		for _, open := range []bool{false, false, true, true} {
			time.Sleep(time.Second)
			require.NoError(t, f.ReadStream(strings.NewReader(fmt.Sprintf(`data: {"type":"HystrixCommand","name":"A","currentTime":5,"isCircuitBreakerOpen":%t}`, open))))
		}
		opened := time.Now().Add(-time.Second)
		assert.Equal(t, 1, changes)
		f.Release()
		var transitions []m.Transition
		for _, d := range out.deltas {
			transitions = append(transitions, d.Transitions...)
		}
		assert.Equal(t, []m.Transition{{Command: "A", Open: true, At: opened}}, transitions)
		assert.Equal(t, opened, snapshotOf(f).Series[0].OpenSince)
	})
}

func TestTurbinesBacklogLeavesOutTheSecondsThatWereEstimated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got, began := new(output), time.Now()
		instance := &feed.Instance{Output: got, OnChange: func() {}, Limits: wire.DefaultLimits()}
		estimated := instance.NewFeed(true)
		for i := range 5 {
			time.Sleep(time.Second)
			require.NoError(t, estimated.ReadStream(strings.NewReader("data: "+command("Get", 10*i)+"\n\n")))
		}
		estimated.Release()
		require.Len(t, got.deltas, 5)

		time.Sleep(3 * time.Second)
		var backlog []*m.Delta
		for second := range time.Duration(8) {
			d := testkit.Delta(1, began.Add(second*time.Second), testkit.Series(m.Command, "Get", m.Counts{m.Success: 10}))
			d.Covers[0].Instance, backlog = "host", append(backlog, d)
		}
		rollup := &m.Snapshot{Origin: "turbine", Via: map[string]int64{"turbine": 0}, Hosts: 1}
		require.NoError(t, instance.NewFeed(true).ReadMessage(testkit.NativeEvents(rollup, backlog...)))

		var seconds []int64
		for _, d := range got.deltas {
			seconds = append(seconds, d.Second-began.Unix())
		}
		assert.Equal(t, []int64{0, 1, 2, 3, 4, 5, 6, 7}, seconds)
	})
}
