// Package history keeps each command's calls by the second in which they ended, and each circuit's
// transitions, in a folder.
//
//	h, err := history.Open(config, log)
//	aggregator.SetCountedBefore(h.Counted())
//	aggregator.OnDelta(h.Add)
//	h.Run(ctx, aggregator.Rollups)
//	h.Close()
//
// Calls and transitions come from deltas. Once a second they go to a journal, in one entry with the ledger
// that vouches for them, so after a crash whatever was not written is counted when its source sends it
// again, and nothing else is. The rollups say only which commands exist, and which sources are missing.
//
// Once a minute the journal becomes segments, with points of each length. Points add up, so a late delta is
// one more point, which a query or a later merge adds to the rest. Gaps may still be filled for a few
// minutes, so until then they are worked out when asked for, and not stored.
package history

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/cmd/internal/history/store"
	"github.com/fusebox/fusebox/internal/wait"
	"github.com/fusebox/fusebox/metrics"
)

// Config is where history is kept, and how much.
type Config struct {
	Dir       string        `yaml:"dir"`
	Retention time.Duration `yaml:"retention"`
	MaxBytes  int64         `yaml:"maxBytes"`
	// Commands bounds how many are recorded at once, over all clusters.
	Commands int `yaml:"commands"`
}

// DefaultConfig leaves the folder to the program.
func DefaultConfig() Config {
	return Config{Retention: 8 * 24 * time.Hour, MaxBytes: 1e9, Commands: 10_000}
}

func (c *Config) retention() int64 { return int64(c.Retention / time.Second) }

// ErrInUse means that another process has the folder.
var ErrInUse = store.ErrInUse

// History is safe for concurrent use. Its locks are taken in the order maintaining, writing, the store's, mu.
type History struct {
	config Config
	log    *slog.Logger
	// store is nil if it cannot be opened.
	store    *store.Store
	queue    queue
	overview atomic.Pointer[overview]
	// flushed has room for one, and tells Run that there are new segments.
	flushed chan struct{}

	// maintaining is held while segments are merged or deleted.
	maintaining sync.Mutex

	// writing is held for a whole write, and guards what follows.
	writing   sync.Mutex
	entries   entryEncoder
	flushedAt int64
	closed    bool

	// mu guards what follows. It is never held while a file is in use.
	mu sync.Mutex
	recording
	// unflushed has the records that are in no segment, oldest first. It has more than one batch only
	// while they cannot be written. Only a holder of writing changes it.
	unflushed []*batch
	problems  problems
}

// Open fails only with [ErrInUse]. With any other trouble the history works from memory as
// far as it can, and [History.Problem] says why.
func Open(config Config, log *slog.Logger) (*History, error) {
	h := &History{
		config: config, log: log, queue: queue{urgent: make(chan struct{}, 1)}, flushed: make(chan struct{}, 1), unflushed: []*batch{newBatch()},
		state: new(state), catalog: loadCatalog(nil), places: config.Commands, records: newBatch(),
	}
	h.state.restore()
	err := h.load()
	if errors.Is(err, ErrInUse) {
		return nil, err
	}
	h.setFailure(&h.problems.writing, err)
	return h, nil
}

// Counted returns, by cluster, which of the recent calls it has.
func (h *History) Counted() map[string]metrics.Ledger {
	h.mu.Lock()
	defer h.mu.Unlock()
	counted := map[string]metrics.Ledger{}
	for name, c := range h.state.Clusters {
		var ledger metrics.Ledger
		c.ledger.Each(ledger.Note)
		counted[name] = ledger
	}
	return counted
}

// urgentEvery bounds how often deltas are written between samples.
const urgentEvery = 100 * time.Millisecond

// Run records until ctx ends. It calls rollups once a second for those of the live clusters.
func (h *History) Run(ctx context.Context, rollups func() map[string]*metrics.Snapshot) {
	var running sync.WaitGroup
	defer running.Wait()
	// Merging can take seconds, which must not hold up the journal.
	running.Go(func() {
		h.Check(ctx)
		for received(ctx, h.flushed) {
			h.Maintain(ctx, time.Now())
		}
	})
	running.Go(func() {
		for received(ctx, h.queue.urgent) {
			h.write(time.Now(), func() {})
			wait.For(ctx, urgentEvery)
		}
	})
	for wait.For(ctx, time.Until(time.Now().Truncate(time.Second).Add(time.Second))) {
		h.Record(time.Now(), rollups())
	}
}

func received(ctx context.Context, signal <-chan struct{}) bool {
	select {
	case <-ctx.Done():
		return false
	case <-signal:
		return true
	}
}

// Record writes the deltas that are queued, and the sample for one second.
func (h *History) Record(now time.Time, rollups map[string]*metrics.Snapshot) {
	h.write(now, func() { h.sample(rollups) })
}

// Close writes the deltas that are queued, and gives up the folder. Call it once no more can come.
func (h *History) Close() {
	h.write(time.Now(), func() {
		h.writeLevels()
		if h.problems.writing != nil {
			h.flushedAt = 0 // This is the last chance to try again.
		}
	})
	h.maintaining.Lock()
	defer h.maintaining.Unlock()
	h.writing.Lock()
	defer h.writing.Unlock()
	if h.store != nil && !h.closed {
		h.store.Close()
	}
	h.closed = true
}
