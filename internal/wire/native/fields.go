package native

import (
	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/internal/wire"
	"github.com/fusebox/fusebox/metrics"
)

// gauge is a level or a total. On the wire they follow the outcomes, in one object.
type gauge struct {
	name string
	in   func(*metrics.Series) *int64
}

var gauges = []gauge{
	{"hosts", func(s *metrics.Series) *int64 { return &s.Levels.Hosts }},
	{"openHosts", func(s *metrics.Series) *int64 { return &s.Levels.OpenHosts }},
	{"halfOpenHosts", func(s *metrics.Series) *int64 { return &s.Levels.HalfOpenHosts }},
	{"wouldOpenHosts", func(s *metrics.Series) *int64 { return &s.Levels.WouldOpenHosts }},
	{"active", func(s *metrics.Series) *int64 { return &s.Levels.Active }},
	{"peakActive", func(s *metrics.Series) *int64 { return &s.Levels.PeakActive }},
	{"queued", func(s *metrics.Series) *int64 { return &s.Levels.Queued }},
	{"workers", func(s *metrics.Series) *int64 { return &s.Levels.Workers }},
	{"peakWorkers", func(s *metrics.Series) *int64 { return &s.Totals.PeakWorkers }},
	{"coreWorkers", func(s *metrics.Series) *int64 { return &s.Levels.CoreWorkers }},
	{"maxWorkers", func(s *metrics.Series) *int64 { return &s.Levels.MaxWorkers }},
	{"tasksStarted", func(s *metrics.Series) *int64 { return &s.Totals.TasksStarted }},
	{"tasksCompleted", func(s *metrics.Series) *int64 { return &s.Totals.TasksCompleted }},
}

var (
	kindsByName    = wire.ByName(metrics.NumKinds)
	outcomesByName = wire.ByName(metrics.NumOutcomes)
	gaugesByName   = func() map[string]gauge {
		all := map[string]gauge{}
		for _, g := range gauges {
			all[g.name] = g
		}
		return all
	}()
	settingsByName = func() map[string]setting.ID {
		ids := map[string]setting.ID{}
		for id, row := range setting.Reported {
			ids[row.Wire] = id
		}
		return ids
	}()
)
