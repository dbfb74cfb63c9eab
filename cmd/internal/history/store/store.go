// Package store keeps history's files. It knows bytes, and nothing of what they mean.
//
// New records go to a journal, one checksummed entry at a time. Now and then the journal is replaced by
// segments, which never change, and segments are replaced by larger or thinner ones. A file gets its name
// only when it is whole, and the names alone say which files count, so a crash at any moment leaves either
// the old files or the new. Every read is checked and bounded by the file's size, so damage costs only the
// block or the entry that it is in.
//
// One goroutine may use the journal and the catalog while another replaces segments, and any number view them.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"
)

// Format is the version of the files. docs/history-format.md describes it.
const Format = 2

// ErrInUse means that another process has the folder.
var ErrInUse = errors.New("another dashboard is using it; stop that one, or give this one its own folder with --data")

// NewerFormatError is the format of files that a later release wrote.
type NewerFormatError int

func (e NewerFormatError) Error() string {
	return fmt.Sprintf("has format %d and this release reads %d, so it is left as it is; upgrade, or use another --data", int(e), Format)
}

// Store is an open folder.
type Store struct {
	folder string
	lock   *flock.Flock

	generation                 int64
	journal                    *os.File
	journalFailure             error
	journalBytes, catalogBytes atomic.Int64

	// mu guards segments, and keeps their files in place while it is held for reading.
	mu       sync.RWMutex
	segments []Segment

	// damageMu guards damaged, which has the names of files.
	damageMu sync.Mutex
	damaged  map[string]bool
}

// Open locks a folder, clears away what a crash left, and returns the journal's entries. One that is
// damaged is nil.
func Open(folder string) (s *Store, entries [][]byte, err error) {
	s = &Store{folder: folder, damaged: map[string]bool{}}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, nil, err
	}
	s.lock = flock.New(s.path("lock"))
	locked, err := s.lock.TryLock()
	if err == nil && !locked {
		err = ErrInUse
	}
	if err == nil {
		err = s.checkFormat()
	}
	if err == nil {
		err = s.findFiles()
	}
	if err == nil {
		entries, err = s.openJournal()
	}
	if err != nil {
		_ = s.lock.Close()
		return nil, nil, fmt.Errorf("%s: %w", folder, err)
	}
	return s, entries, nil
}

// formatLine has the version twice, so that damage is not taken for a newer format.
const formatFile, formatLine = "format", "fusebox history %d %d\n"

func (s *Store) checkFormat() error {
	content, err := os.ReadFile(s.path(formatFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	current := fmt.Sprintf(formatLine, Format, Format)
	if string(content) == current {
		return nil
	}
	var version, again int
	_, _ = fmt.Sscanf(string(content), formatLine, &version, &again)
	if version == again && version > Format {
		return NewerFormatError(version)
	}
	if err == nil {
		s.noteDamage(formatFile)
	}
	return s.writeFile(formatFile, []byte(current))
}

func (s *Store) findFiles() error {
	files, err := os.ReadDir(s.folder)
	if err != nil {
		return err
	}
	var found []Segment
	var journals []int64
	for _, file := range files {
		name, temporary := strings.CutSuffix(file.Name(), temporarySuffix)
		segment, isSegment := parseSegment(name)
		var generation int64
		_, _ = fmt.Sscanf(name, journalPattern, &generation)
		isJournal := name == journalName(generation)
		switch {
		case temporary && (isSegment || isJournal || name == catalogFile):
			s.remove(file.Name())
		case isJournal:
			journals = append(journals, generation)
		case isSegment:
			info, err := file.Info()
			if err != nil {
				return err
			}
			segment.Bytes = info.Size()
			found, s.generation = append(found, segment), max(s.generation, segment.Last+1)
		}
	}
	if len(journals) > 0 {
		s.generation = slices.Max(journals)
	}
	for _, generation := range journals {
		if generation < s.generation {
			s.remove(journalName(generation))
		}
	}
	found = s.removeIf(found, func(segment Segment) bool { return segment.Last >= s.generation })
	s.segments = s.removeIf(found, func(segment Segment) bool {
		return slices.ContainsFunc(found, func(other Segment) bool { return other.supersedes(segment) })
	})
	return nil
}

func (s *Store) removeIf(segments []Segment, unwanted func(Segment) bool) (rest []Segment) {
	for _, segment := range segments {
		if unwanted(segment) {
			s.remove(segment.name())
		} else {
			rest = append(rest, segment)
		}
	}
	return rest
}

// Close gives up the folder. Every write has been synced already.
func (s *Store) Close() {
	_ = s.journal.Close()
	_ = s.lock.Close()
}

// View calls read with the segments, in no order. None is added or removed until it returns.
func (s *Store) View(read func([]Segment)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	read(s.segments)
}

// Segments returns the segments as they are now.
func (s *Store) Segments() (segments []Segment) {
	s.View(func(current []Segment) { segments = slices.Clone(current) })
	return segments
}

// Bytes returns the size of all the files.
func (s *Store) Bytes() int64 {
	total := s.journalBytes.Load() + s.catalogBytes.Load()
	for _, segment := range s.Segments() {
		total += segment.Bytes
	}
	return total
}

// Replace deletes some segments. If another is given, it must have been described by [Merged].
func (s *Store) Replace(old []Segment, merged ...Segment) error {
	if len(merged) > 0 {
		if err := s.syncFolder(); err != nil {
			s.Discard(merged)
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.segments = append(s.removeIf(s.segments, func(segment Segment) bool { return slices.Contains(old, segment) }), merged...)
	s.damageMu.Lock()
	defer s.damageMu.Unlock()
	for _, segment := range old {
		delete(s.damaged, segment.name())
	}
	return nil
}

func (s *Store) noteDamage(name string) {
	s.damageMu.Lock()
	defer s.damageMu.Unlock()
	s.damaged[name] = true
}

// IsDamaged reports whether damage has been found in a segment.
func (s *Store) IsDamaged(segment Segment) bool {
	s.damageMu.Lock()
	defer s.damageMu.Unlock()
	return s.damaged[segment.name()]
}

// Damaged returns the names of the files in which damage has been found.
func (s *Store) Damaged() []string {
	s.damageMu.Lock()
	defer s.damageMu.Unlock()
	return slices.Sorted(maps.Keys(s.damaged))
}
