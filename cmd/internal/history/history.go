// Package history records each command's figures, and each circuit's transitions, in a file.
//
// It samples the rollups once a second. Coarser points add up those samples and merge their
// histograms in memory, and store the percentiles that come of that. The point that is
// unfinished is stored again at each write, so a crash loses only the seconds since the last one.
package history

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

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

// tier is points of one length. Each length divides the next.
type tier struct {
	bucket     []byte
	step, kept time.Duration
}

var tiers = [...]tier{
	{[]byte("1s"), time.Second, 16 * time.Minute},
	{[]byte("10s"), 10 * time.Second, 3*time.Hour + time.Minute},
	{[]byte("1m"), time.Minute, 24*time.Hour + time.Minute},
	{[]byte("10m"), 10 * time.Minute, 1<<63 - 1},
}

const (
	writeEvery = 5 * time.Second
	// maxUnwritten bounds the records that wait in memory while the store cannot be written.
	maxUnwritten = 200_000
)

// History is safe for concurrent use.
type History struct {
	config Config
	log    *slog.Logger
	// writing is held from taking the unwritten records until they are in the store. It is taken before mu.
	writing sync.Mutex

	// mu guards what follows.
	mu    sync.Mutex
	store *store // nil if it cannot be opened
	// unfinished has a pointSum for each tier but the first, which has not yet been added to the next.
	unfinished map[id]*[len(tiers)]pointSum
	sampledAt  time.Time
	unwritten  []record
	// seen is the transitions that are recorded already, since each stays in rollups for a while.
	seen            map[id]time.Time
	failure         error
	tooManyCommands bool
}

// Open fails only with [ErrInUse]. With any other trouble the history works from memory as
// far as it can, and [History.Problem] says why.
func Open(config Config, log *slog.Logger) (*History, error) {
	h := &History{config: config, log: log, unfinished: map[id]*[len(tiers)]pointSum{}, seen: map[id]time.Time{}}
	var err error
	h.store, err = openStore(config.Dir, config.MaxBytes)
	if errors.Is(err, ErrInUse) {
		return nil, err
	}
	h.setFailure(err)
	recent, _, _ := h.Transitions(Filter{From: time.Now().Add(-2 * metrics.TransitionLife), To: time.Now(), Limit: maxUnwritten})
	for _, t := range recent {
		h.seen[t.id()] = t.At
	}
	return h, nil
}

func (t *Transition) id() id {
	return idOf(t.Cluster, t.Instance, t.Command, strconv.FormatInt(t.Seq, 10))
}

func (h *History) setFailure(err error) {
	if err != nil && h.failure == nil {
		h.log.Warn("history is not being saved", "reason", err)
	}
	h.failure = err
}

// Problem says what is not being recorded and why, or is empty.
func (h *History) Problem() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.failure != nil:
		return "History is not being saved: " + h.failure.Error()
	case h.tooManyCommands:
		return fmt.Sprintf("History leaves out some commands, since there are too many (history.commands is %d)", h.config.Commands)
	}
	return ""
}

// Run records the rollups, by cluster, until ctx ends, and then closes the store.
func (h *History) Run(ctx context.Context, rollups func() map[string]*metrics.Snapshot) {
	// A slow disk must not cost samples, so writing has a goroutine of its own.
	var writer sync.WaitGroup
	writer.Go(func() {
		for wait.For(ctx, writeEvery) {
			h.Write(time.Now())
		}
	})
	for wait.For(ctx, time.Until(time.Now().Truncate(time.Second).Add(time.Second))) {
		h.Record(time.Now(), rollups())
	}
	writer.Wait()
	h.Write(time.Now())
	h.Close()
}

// Close closes the store, without writing.
func (h *History) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.store != nil {
		_ = h.store.db.Close() // Every write has been synced.
	}
}

// Record takes the sample for one second.
func (h *History) Record(now time.Time, rollups map[string]*metrics.Snapshot) {
	now = now.Truncate(time.Second)
	h.mu.Lock()
	defer h.mu.Unlock()
	if now.Equal(h.sampledAt) {
		return
	}
	h.finishPoints(now)
	h.sampledAt, h.tooManyCommands = now, false
	for cluster, rollup := range rollups {
		commands := rollup.Of(metrics.Command)
		for i := range commands {
			h.recordCommand(idOf(cluster, commands[i].Name), sample(&commands[i], rollup, now))
		}
		for _, transition := range rollup.Transitions {
			t := Transition{cluster, transition}
			if key := t.id(); h.seen[key].IsZero() {
				h.seen[key] = now
				h.unwritten = append(h.unwritten, newRecord(transitionsBucket, recordKey(t.At, key), t.code))
			}
		}
	}
	maps.DeleteFunc(h.seen, func(_ id, at time.Time) bool { return now.Sub(at) > 3*metrics.TransitionLife })
	if extra := len(h.unwritten) - maxUnwritten; extra > 0 {
		h.unwritten = slices.Clone(h.unwritten[extra+maxUnwritten/10:])
	}
}

func (h *History) recordCommand(command id, second pointSum) {
	sums := h.unfinished[command]
	if sums == nil {
		if len(h.unfinished) >= h.config.Commands {
			h.tooManyCommands = true
			return
		}
		sums = new([len(tiers)]pointSum)
		h.unfinished[command] = sums
	}
	h.unwritten = append(h.unwritten, pointRecord(0, command, &second))
	sums[1].add(&second)
}

func pointRecord(tier int, command id, s *pointSum) record {
	return newRecord(tiers[tier].bucket, recordKey(s.Time, command), new(s.point()).code)
}

// finishPoints stores each point whose step ends before now, and adds it to the next tier's.
func (h *History) finishPoints(now time.Time) {
	for i := 1; i < len(tiers) && !now.Truncate(tiers[i].step).Equal(h.sampledAt.Truncate(tiers[i].step)); i++ {
		for command, sums := range h.unfinished {
			// A command keeps its place while it reports, so a flood of new names cannot crowd it out.
			if sums[i].Seconds == 0 && i == len(tiers)-1 {
				delete(h.unfinished, command)
			} else if sums[i].Seconds > 0 {
				h.unwritten = append(h.unwritten, pointRecord(i, command, &sums[i]))
				if i < len(tiers)-1 {
					sums[i+1].add(&sums[i])
				}
				sums[i] = pointSum{}
			}
		}
	}
}

// unfinishedRecords returns a command's unfinished points as they stand.
func unfinishedRecords(command id, sums *[len(tiers)]pointSum) (records []record) {
	var finer pointSum
	for i := 1; i < len(tiers); i++ {
		whole := sums[i]
		if finer.Seconds > 0 {
			whole.add(&finer)
		}
		finer = whole
		if whole.Seconds > 0 {
			records = append(records, pointRecord(i, command, &whole))
		}
	}
	return records
}

// Write stores what has been recorded, and drops what is too old.
func (h *History) Write(now time.Time) {
	h.writing.Lock()
	defer h.writing.Unlock()
	h.mu.Lock()
	s, finished := h.store, h.unwritten
	if s == nil {
		h.mu.Unlock()
		return
	}
	records := slices.Clone(finished)
	for command, sums := range h.unfinished {
		records = append(records, unfinishedRecords(command, sums)...)
	}
	h.unwritten = nil
	h.mu.Unlock()

	err := s.write(records, func(bucket []byte) time.Time { return now.Add(-h.kept(bucket)) })

	h.mu.Lock()
	defer h.mu.Unlock()
	h.setFailure(err)
	if err != nil {
		h.unwritten = append(finished, h.unwritten...)
	}
	if _, damaged := errors.AsType[damagedError](err); damaged {
		h.store = nil
	}
}

func (h *History) kept(bucket []byte) time.Duration {
	for _, t := range tiers {
		if string(t.bucket) == string(bucket) {
			return min(t.kept, h.config.Retention)
		}
	}
	return h.config.Retention
}
