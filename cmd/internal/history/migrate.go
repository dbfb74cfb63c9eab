package history

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/fusebox/fusebox/cmd/internal/history/format1"
	"github.com/fusebox/fusebox/cmd/internal/history/span"
	"github.com/fusebox/fusebox/cmd/internal/history/store"
	"github.com/fusebox/fusebox/metrics"
)

const format1Name = "history.db"

// oldFile is the history.db of an earlier release. Its File is nil if there is none that can be read.
type oldFile struct {
	*format1.File
	path string
	lock *flock.Flock
}

// openFormat1 fails if an earlier release is still running, or the file is of a later one.
func (h *History) openFormat1() (*oldFile, error) {
	old := &oldFile{path: filepath.Join(h.config.Dir, format1Name)}
	_, err := os.Stat(old.path)
	if err != nil {
		return old, nil //nolint:nilerr // If the folder is at fault, opening the store says so.
	}
	// bbolt takes the same kind of lock. On Windows ours would keep out our own reads if it were not shared.
	old.lock = flock.New(old.path, flock.SetFlag(os.O_RDONLY))
	locked, err := old.lock.TryRLock()
	if err == nil && !locked {
		return nil, fmt.Errorf("%s: %w", old.path, ErrInUse)
	}
	if err == nil {
		old.File, err = format1.Open(old.path)
	}
	if err != nil {
		h.problems.format1 = fmt.Sprintf("%s cannot be read (%v), so it is left as it is; move it away to end this notice", old.path, err)
	} else if old.Version > store.Format {
		old.close()
		return nil, fmt.Errorf("%s: %w", old.path, store.NewerFormatError(old.Version))
	}
	return old, nil
}

func (old *oldFile) close() {
	if old.File != nil {
		old.Close()
	}
	if old.lock != nil {
		_ = old.lock.Close()
	}
}

// migrate takes in a file of format 1. Its records count from the one commit that also notes the file's ID,
// and only then is the file deleted, so a crash at any step neither loses nor repeats them.
func (h *History) migrate(old *oldFile) {
	if old.File == nil {
		return
	}
	if old.ID != h.state.Migrated {
		h.log.Info("migrating history to its new format", "file", old.path)
		if err := h.convert(old.File); err != nil {
			h.problems.format1 = fmt.Sprintf("%s could not be migrated (%v); it is left as it is, and the next start tries again", old.path, err)
			return
		}
	}
	old.close()
	if h.state.MigratedDamaged {
		h.problems.format1 = old.path + " is damaged, and all that could be read of it has been migrated; move it away to end this notice"
		return
	}
	err := os.Remove(old.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		h.problems.format1 = fmt.Sprintf("%s has been migrated, but cannot be deleted: %v", old.path, err)
	}
}

func (h *History) convert(old *format1.File) error {
	// The migration needs a journal's number to itself.
	now := time.Now().Unix()
	if err := h.flush(now); err != nil {
		return err
	}
	m := &migration{History: h, out: h.newSegmentWriters(now), records: newBatch(), open: map[hostCircuit]bool{}}
	m.out.stage = stageSettled
	for _, tier := range tiers {
		old.Points(tier.name, func(p *format1.Point) { m.addPoint(tier, p) })
	}
	old.Transitions(m.addTransition)
	m.endOpenings()
	m.endWindow()
	if m.out.err != nil {
		h.store.Discard(m.segments)
		return m.out.err
	}
	before := *h.state
	h.state.Migrated, h.state.MigratedDamaged = old.ID, old.Damaged
	h.state.Written, h.state.Clock.Time = max(h.state.Written, m.newest), max(h.state.Clock.Time, m.newest)
	if m.end > 0 && m.end <= now+1 {
		h.state.Upgrade = span.Span{From: m.end, To: max(now, m.end)}
	}
	err := h.commit(m.segments)
	if err != nil {
		*h.state = before
	}
	return err
}

// migration collects the records of one window at a time, since format 1 is in order of time and a segment
// is in order of key.
type migration struct {
	*History
	out         *segmentWriters
	segments    []store.Segment
	window      window
	records     *batch
	transitions []migratedTransition
	open        map[hostCircuit]bool
	// newest is the last second with a point, and end the one after all that the file has.
	newest, end int64
}

type migratedTransition struct {
	*format1.Transition
	reason Reason
}

type hostCircuit struct{ cluster, command, instance string }

func (m *migration) enter(k *kind, second int64) {
	length := k.mergedWindow
	if k == secondPoints {
		length = k.window
	}
	w := window{k, floor(second, length), floor(second, length) + length}
	if w != m.window {
		m.endWindow()
		m.window = w
	}
}

func (m *migration) addPoint(tier *kind, old *format1.Point) {
	p := convertPoint(old, tier.step)
	m.enter(tier, p.Start)
	m.records.addPoint(old.ID, &p)
	known := m.catalog.ensureKey(old.ID)
	known.noteSecond(p.Start)
	m.newest, m.end = max(m.newest, p.Start), max(m.end, p.Start+1)
}

func (m *migration) addTransition(old *format1.Transition) {
	m.enter(transitionRecords, old.Time.Unix())
	m.transitions, m.end = append(m.transitions, migratedTransition{old, ReasonNone}), max(m.end, old.Time.Unix()+1)
}

// endOpenings closes the circuits that were open when the file ended, since it does not say whose registries they are.
func (m *migration) endOpenings() {
	m.addTransitions()
	for c, isOpen := range m.open {
		if isOpen {
			m.enter(transitionRecords, m.end)
			closing := &format1.Transition{Cluster: c.cluster, Command: c.command, Instance: c.instance, Time: time.Unix(m.end, 0)}
			m.transitions = append(m.transitions, migratedTransition{closing, ReasonGap})
		}
	}
}

func (m *migration) addTransitions() {
	// Format 1 kept those of one millisecond in the order of a hash.
	slices.SortStableFunc(m.transitions, func(a, b migratedTransition) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Sequence, b.Sequence))
	})
	for _, old := range m.transitions {
		m.state.Sequence++
		m.open[hostCircuit{old.Cluster, old.Command, old.Instance}] = old.Open
		t := &Transition{Cursor: Cursor{old.Time.UnixMicro(), m.state.Sequence}, Command: old.Command, Instance: old.Instance, Open: old.Open, Reason: old.reason}
		m.records.addTransition(keyOf(old.Cluster), t)
		m.catalog.ensureName(commandName{old.Cluster, old.Command}).noteSecond(old.Time.Unix())
	}
	m.transitions = nil
}

func (m *migration) endWindow() {
	m.addTransitions()
	batches := []*batch{m.records}
	for _, id := range blockIDs(batches) {
		blocks, e := unflushedBlocks(batches, id), m.out.encoderFor(m.window)
		if e == nil {
			break
		}
		if id.kind == transitionRecords {
			copyEvents(id.kind, blocks, func(int64) *encoder { return e })
		} else {
			e.points(m.out.pointsOf(blocks))
		}
		e.endBlock(id.key)
	}
	// The writers keep their error.
	segments, _ := m.out.finish()
	m.segments, m.records = append(m.segments, segments...), newBatch()
}

// migratedOutcomes is in the order of [format1.Point.Millionths]. Format 1 had one count for all rejections.
var migratedOutcomes = [...]metrics.Outcome{metrics.Success, metrics.Failure, metrics.Timeout, metrics.PoolRejected, metrics.ShortCircuited, metrics.BadRequest}

func convertPoint(old *format1.Point, step int64) Point {
	start := old.Time.Unix()
	p := Point{
		Start: start, Seconds: span.Of(start, min(start+max(1, old.Seconds), floor(start, step)+step)),
		Levels: Levels{old.Hosts, old.OpenHosts, old.MissingHosts}, Estimated: true,
		migrated: &migratedFields{openSeconds: old.OpenSeconds, partial: old.Partial, worst: old.Worst, slowest: old.Slowest},
	}
	if old.OpenSeconds > 0 {
		p.Open = p.Seconds
	}
	for i, outcome := range migratedOutcomes {
		p.Counts[outcome], p.migrated.millionths[outcome] = old.Millionths[i]/metrics.RateUnit, old.Millionths[i]%metrics.RateUnit
	}
	if old.Estimated || slices.Max(old.Latency[:]) >= 0 {
		p.summary = &Latency{Estimated: old.Estimated}
		for i, figure := range p.summary.figures() {
			*figure = old.Latency[i]
		}
	}
	return p
}
