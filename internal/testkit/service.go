package testkit

import (
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/internal/notify"
	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

// Service stands in for the registry of one instance. A test sets its figures.
type Service struct {
	// Snapshots counts how many have been asked for.
	Snapshots atomic.Int64
	changed   notify.Signal

	mu     sync.Mutex
	series []metrics.Series
}

// NewService returns a service with some series.
func NewService(series ...metrics.Series) *Service {
	s := new(Service)
	s.Set(series...)
	return s
}

// Set replaces the series, and signals that as a change of state.
func (s *Service) Set(series ...metrics.Series) {
	s.mu.Lock()
	s.series = slices.SortedFunc(slices.Values(series), func(a, b metrics.Series) int { return a.Compare(b.Key) })
	s.mu.Unlock()
	s.changed.Raise()
}

// Snapshot returns what was set last.
func (s *Service) Snapshot() *metrics.Snapshot {
	s.Snapshots.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	return &metrics.Snapshot{Hosts: 1, Series: s.series}
}

// Report states the windows that were set, as a registry does those of another length than the default.
func (s *Service) Report(metrics.Position, metrics.Extent) *metrics.Report {
	return (&Reporter{State: *s.Snapshot()}).Report(metrics.Position{}, metrics.UpToNow)
}

// Deltas yields none.
func (*Service) Deltas(_, _ metrics.Position) iter.Seq[*metrics.Delta] {
	return slices.Values([]*metrics.Delta(nil))
}

// Changed returns a channel that the next Set closes.
func (s *Service) Changed() <-chan struct{} { return s.changed.Next() }

// TrackPush does nothing, since the service has no origin by which to tell that it is also followed.
func (*Service) TrackPush() (done func()) { return func() {} }

// Command returns a command of one host over the default window, all of whose calls that ran took one time.
func Command(name string, latency time.Duration, counts metrics.Counts) metrics.Series {
	s := Series(metrics.Command, name, counts)
	s.Group = name
	s.Settings.Include(setting.Window, metrics.DefaultWindow.Milliseconds())
	var recorder metrics.Recorder
	recorder.Record(latency.Microseconds(), counts.Sum(metrics.Ran))
	s.Histogram = recorder.Histogram()
	s.TotalLatency = s.Histogram
	return s
}

// Opened returns a command of one host with its circuit open.
func Opened(command metrics.Series) metrics.Series {
	command.Levels.OpenHosts = 1
	return command
}

// Series returns a series of one host with just a key and some counts.
func Series(kind metrics.Kind, name string, counts metrics.Counts) (s metrics.Series) {
	s.Kind, s.Name, s.Counts, s.Levels.Hosts = kind, name, counts, 1
	s.SetRates(metrics.DefaultWindow)
	return s
}
