package e2e

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
)

const ms = time.Millisecond

func source(name string, latency time.Duration, counts m.Counts) *testkit.Source {
	return testkit.NewSource(testkit.Command(name, latency, counts))
}

func TestCardShowsTheClustersTrueFigures(t *testing.T) {
	turbine := start(t, "turbine",
		serveStream(t, source("Get", 10*ms, m.Counts{m.Success: 9900})),
		serveStream(t, source("Get", time.Second, m.Counts{m.Failure: 100})))
	p := open(t, start(t, "dashboard", "--turbine", turbine.URL()).URL())
	for field, want := range map[string]string{
		"hosts": "2 hosts", "errorPercent": "1.0%", "rate": "1,000", "success": "9,900", "failure": "100", "p50": "10 ms", "circuit": "closed",
	} {
		p.shows(".card [data-field="+field+"]", want)
	}
}

func TestTripAppearsAndClears(t *testing.T) {
	var targets []string
	var command *breaker.Command
	for range 3 {
		reg := breaker.NewRegistry(breaker.VolumeThreshold(1), breaker.SleepWindow(0), breaker.Timeout(0))
		command = reg.Command("Charge")
		targets = append(targets, serveStream(t, reg))
	}
	p := open(t, start(t, "dashboard", "--turbine", start(t, "turbine", targets...).URL()).URL())
	p.shows(".card [data-field=hosts]", "3 hosts")

	_, _ = breaker.Do(t.Context(), command, func(context.Context) (int, error) { return 0, errors.New("down") })
	p.shows(".card [data-field=circuit]", "open on 1 of 3 hosts")
	_, _ = breaker.Do(t.Context(), command, func(context.Context) (int, error) { return 1, nil })
	p.shows(".card [data-field=circuit]", "closed")
}

func TestPageSaysWhenItIsCutOffAndReconnects(t *testing.T) {
	service := source("Get", ms, m.Counts{m.Success: 1})
	target := serveStream(t, service)
	dashboard := start(t, "dashboard", target)
	p := open(t, dashboard.URL())
	p.shows(".card [data-field=success]", "1")

	require.NoError(t, dashboard.Stop())
	p.shows("#link", "Reconnecting")
	p.says("#cut-off", "The figures below are from")

	service.Set(testkit.Command("Get", ms, m.Counts{m.Success: 2}))
	startAt(t, dashboard.Address, "dashboard", target)
	p.shows(".card [data-field=success]", "2")
	p.shows("#link", "Live")
	p.shows("#cut-off")
}
