package breaker_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/internal/setting"
	m "github.com/fusebox/fusebox/metrics"
)

func (f *fixture) setting(s m.Setting) int32 {
	r, _ := f.series().Settings.Get(s)
	return r.Min
}

type writerFunc func(line []byte)

func (f writerFunc) Write(line []byte) (int, error) {
	f(line)
	return len(line), nil
}

// A handler that ships logs through breakerhttp's transport makes a command when it is called.
func TestLogHandlerMayUseTheRegistry(t *testing.T) {
	reg := breaker.NewRegistry(breaker.MaxCommands(4))
	var logged []string
	reg.SetLogger(slog.New(slog.NewTextHandler(writerFunc(func(line []byte) {
		logged = append(logged, string(line))
		reg.Commands()
	}), nil)))
	reg.Command("Get", breaker.Timeout(ms))
	reg.Command("Get", breaker.Timeout(2*ms))
	require.Len(t, logged, 1)
	assert.Contains(t, logged[0], "option has no effect")

	reg.Command("Put", breaker.Pool("Users"), breaker.CoreSize(1))
	require.NoError(t, reg.Command("Post", breaker.CoreSize(2)).Configure(breaker.Pool("Users")))
	require.Len(t, logged, 2)

	reg.Command("Delete")
	reg.Command("One too many")
	require.Len(t, logged, 3)
	assert.Contains(t, logged[2], "too many commands")
}

func TestSameNameIsTheSameCommand(t *testing.T) {
	withCommand(t, with(breaker.Timeout(300*ms)), func(f *fixture) {
		assert.Same(f, f.command, f.reg.Command("Get"))
		assert.Same(f, f.command, f.reg.Command("Get", breaker.Timeout(300*ms)))
		assert.Empty(f, f.log.String())

		assert.Same(f, f.command, f.reg.Command("Get", breaker.Timeout(time.Minute), breaker.VolumeThreshold(3)))
		assert.EqualValues(f, 300, f.setting(setting.Timeout))
		assert.EqualValues(f, 3, f.setting(setting.VolumeThreshold))
		assert.Contains(f, f.log.String(), "option=Timeout(1m0s) first=Timeout(300ms)")
	})
}

func TestInvalidOptionIsReportedByName(t *testing.T) {
	for message, option := range map[string]breaker.Option{
		"Timeout(-1s): must be at least 0s":        breaker.Timeout(-time.Second),
		"MaxConcurrent(0): must be at least 1":     breaker.MaxConcurrent(0),
		"ErrorThreshold(101): must be at most 100": breaker.ErrorThreshold(101),
		"VolumeThreshold(-1): must be at least 0":  breaker.VolumeThreshold(-1),
		`Group(""): must not be empty`:             breaker.Group(""),
	} {
		reg := breaker.NewRegistry()
		command := reg.Command("Get", option)
		_, err := breaker.DoWithFallback(t.Context(), command, succeed, useCopy)
		require.EqualError(t, err, `breaker: command "Get": invalid option `+message)
		assert.Equal(t, err, command.Err())
		assert.Empty(t, reg.Snapshot().Series)
		require.ErrorContains(t, breaker.NewRegistry(option).Command("Get").Err(), message)
		require.ErrorContains(t, reg.Command("Get").Configure(breaker.ForceOpen(true), option), message)
		assert.Equal(t, breaker.Closed, reg.Command("Get").State(), "no part of a bad change applies")
	}
	assert.ErrorContains(t, breaker.NewRegistry().Command("").Err(), "the name is empty")
}

func TestLayersOfOptions(t *testing.T) {
	f := fixture{T: t, reg: breaker.NewRegistry(breaker.Timeout(100*ms), breaker.VolumeThreshold(100), breaker.ErrorThreshold(100))}
	f.command = f.reg.Command("Get", breaker.VolumeThreshold(2), breaker.ErrorThreshold(2))
	require.NoError(t, f.command.Configure(breaker.ErrorThreshold(3)))
	assert.EqualValues(t, 5000, f.setting(setting.SleepWindow))
	assert.EqualValues(t, 100, f.setting(setting.Timeout))
	assert.EqualValues(t, 2, f.setting(setting.VolumeThreshold))
	assert.EqualValues(t, 3, f.setting(setting.ErrorThreshold))
}

func TestCallInFlightKeepsItsSettings(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		running := f.start(f.Context(), after(500*ms, succeed), nil)
		require.NoError(f, f.command.Configure(breaker.Timeout(ms), breaker.Window(time.Minute)))
		require.NoError(f, (<-running).err)
		assert.ErrorIs(f, f.do(after(500*ms, succeed)), breaker.ErrTimeout)
	})
}

func TestCommandsOfAGroupShareAPool(t *testing.T) {
	withCommand(t, with(breaker.Group("Users"), breaker.MaxConcurrent(1)), func(f *fixture) {
		f.start(f.Context(), after(100*ms, succeed), nil)
		_, err := breaker.Do(f.Context(), f.reg.Command("Put", breaker.Group("Users")), succeed)
		require.ErrorIs(f, err, breaker.ErrRejected)
		_, err = breaker.Do(f.Context(), f.reg.Command("Other"), succeed)
		require.NoError(f, err)

		pool := f.reg.Snapshot().Find(m.Pool, "Users")
		assertEvents(f.T, pool, events{m.Executed: 1, m.Refused: 1})
		assert.EqualValues(f, 1, pool.Levels.Active)
	})
}

func TestExecuteLatencyIsTheFunctionAloneAndTotalAddsTheFallback(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		<-f.start(f.Context(), after(10*ms, fail), slowCopy(30*ms))
		function, _ := f.series().Histogram.Percentiles()
		total, _ := f.series().TotalLatency.Percentiles()
		assert.EqualValues(f, 10_000, function[m.P50])
		assert.EqualValues(f, 40_000, total[m.P50])

		time.Sleep(10 * time.Second)
		assert.Zero(f, f.series().Histogram.Count(), "latency leaves with the counts")
		f.assertEvents(nil)
	})
}

func TestSteadyLoadShowsASteadyRate(t *testing.T) {
	withCommand(t, nil, func(f *fixture) {
		for i := range 1300 {
			f.repeat(1, succeed)
			time.Sleep(10 * ms)
			if i > 1100 {
				require.InDelta(f, 100, f.series().Rates.CallsPerSecond(), 0.2)
			}
		}
	})
}

func TestConfigureCanBeUndone(t *testing.T) {
	withCommand(t, with(breaker.Group("Users"), breaker.Timeout(300*ms), breaker.MaxConcurrent(7)), func(f *fixture) {
		neighbour := f.reg.Command("Put", breaker.Group("Users"))
		before := f.command.Settings()
		require.NoError(f, f.command.Configure(breaker.Timeout(ms), breaker.ForceOpen(true), breaker.MaxConcurrent(2)))
		f.command.Unconfigure(breaker.ForceOpen(false))
		assert.Equal(f, breaker.Closed, f.command.State())
		assert.EqualValues(f, 1, f.setting(setting.Timeout))

		require.NoError(f, neighbour.Configure(breaker.CoreSize(3)))
		assert.EqualValues(f, 3, f.setting(setting.MaxConcurrent))
		neighbour.Unconfigure()
		assert.EqualValues(f, 2, f.setting(setting.MaxConcurrent), "what the other command gave the pool stands")

		require.NoError(f, f.command.Configure(breaker.Pool("Own")))
		assert.Contains(f, neighbour.Settings(), breaker.Setting{Name: "CoreSize", Value: "7", Layer: breaker.Code}, "it goes with the command")
		f.command.Unconfigure()
		assert.Equal(f, before, f.command.Settings())
	})
}

func TestNamesThatAreNotUTF8StayValidAndApart(t *testing.T) {
	reg := breaker.NewRegistry()
	require.NoError(t, reg.SetProperties(breaker.Properties{Commands: breaker.Section{Named: map[string][]breaker.Option{"a\xff": with(breaker.ForceOpen(true))}}}))
	one := reg.Command("a\xff")
	other := reg.Command("a\xfe", breaker.Group("g\xc0"))
	assert.Same(t, one, reg.Command("a\xff"))
	assert.Equal(t, breaker.Open, one.State())
	_, _ = breaker.Do(t.Context(), other, succeed)
	breaker.NewCollapser(reg, "c\x80", breaker.Batch[int, int]{Command: one, Run: func(context.Context, []int) (map[int]int, error) { return nil, nil }})
	var names []string
	for _, series := range reg.Snapshot().Series {
		names = append(names, series.Name+" "+series.Group)
	}
	assert.Equal(t, []string{`a\xfe g\xc0`, `a\xff a\xff`, `g\xc0 `, `c\x80 `}, names)
}
