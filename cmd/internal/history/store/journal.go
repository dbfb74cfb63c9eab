package store

import (
	"fmt"
	"os"
)

const journalPattern = "journal_%d"

func journalName(generation int64) string { return fmt.Sprintf(journalPattern, generation) }

// openJournal returns the entries of the current journal, which it makes if there is none.
func (s *Store) openJournal() ([][]byte, error) {
	name := journalName(s.generation)
	file, err := os.OpenFile(s.path(name), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(s.path(name))
	entries, end, damaged := readFrames(content)
	if err == nil {
		err = file.Truncate(int64(end))
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	if damaged {
		s.noteDamage(name)
	}
	s.journal = file
	s.journalBytes.Store(int64(end))
	return entries, nil
}

// Append adds an entry to the journal. After a crash it is there whole or not at all. Once an entry has
// failed, so do all others until the next [Store.Commit], since they may rest on it.
func (s *Store) Append(entry []byte) error {
	if s.journalFailure != nil {
		return s.journalFailure
	}
	frame := appendFrame(nil, entry)
	_, s.journalFailure = s.journal.WriteAt(frame, s.journalBytes.Load())
	if s.journalFailure == nil {
		s.journalFailure = s.journal.Sync()
		s.journalBytes.Add(int64(len(frame)))
	}
	return s.journalFailure
}

// JournalBytes returns the size of the journal.
func (s *Store) JournalBytes() int64 { return s.journalBytes.Load() }

// Generation returns the number of the journal, which the segments that take its place must carry.
func (s *Store) Generation() int64 { return s.generation }

// Commit replaces the journal with the segments that were made from it, and starts the next journal with
// one entry. It calls committed at a moment when no [Store.View] is running. If it fails, the segments are
// deleted and the journal stands.
func (s *Store) Commit(segments []Segment, entry []byte, committed func()) error {
	// The entry is there twice, since it may be the only one.
	name, content := journalName(s.generation+1), appendFrame(appendFrame(nil, entry), entry)
	err := s.syncFolder()
	if err == nil {
		err = s.writeFile(name, content)
	}
	if err != nil {
		s.Discard(segments)
		return err
	}
	// The new journal's name is what commits, so a failure from here on is only that journal's.
	_ = s.journal.Close()
	s.journal, s.journalFailure = os.OpenFile(s.path(name), os.O_WRONLY, 0)
	if s.journalFailure == nil {
		s.journalFailure = s.syncFolder()
	}
	s.journalBytes.Store(int64(len(content)))
	s.remove(journalName(s.generation))
	s.generation++

	s.mu.Lock()
	defer s.mu.Unlock()
	s.segments = append(s.segments, segments...)
	committed()
	return nil
}

// Discard deletes segments that were written and will not be committed.
func (s *Store) Discard(segments []Segment) {
	for _, segment := range segments {
		s.remove(segment.name())
	}
}
