package store

import (
	"fmt"
	"strings"
)

// Key identifies a block within a segment.
type Key [10]byte

// Segment is a file that never changes, with a block for each of some keys. Its name holds all but Bytes.
type Segment struct {
	// Kind has no underscore or space.
	Kind string
	// Its records are from From up to To, in Unix seconds.
	From, To int64
	// It holds what the journals from First to Last had for that time.
	First, Last int64
	// Stage rises each time that the same records are written again with less detail.
	Stage int
	Bytes int64
}

func (s Segment) name() string {
	return fmt.Sprintf("%s_%d_%d_%d_%d_%d.seg", s.Kind, s.From, s.To, s.First, s.Last, s.Stage)
}

func parseSegment(name string) (s Segment, ok bool) {
	_, err := fmt.Sscanf(strings.ReplaceAll(name, "_", " "), "%s %d %d %d %d %d.seg", &s.Kind, &s.From, &s.To, &s.First, &s.Last, &s.Stage)
	return s, err == nil && s.name() == name
}

// supersedes reports whether the other is among those from which the segment was made.
func (s Segment) supersedes(other Segment) bool {
	return s != other && s.Kind == other.Kind && s.From <= other.From && s.To >= other.To &&
		s.First <= other.First && s.Last >= other.Last && s.Stage >= other.Stage
}

// Merged describes the segment that can replace some others, which must be all of their kind
// from one time up to another.
func Merged(parts []Segment, from, to int64, stage int) Segment {
	merged := Segment{Kind: parts[0].Kind, From: from, To: to, First: parts[0].First, Stage: stage}
	for _, part := range parts {
		merged.First, merged.Last, merged.Stage = min(merged.First, part.First), max(merged.Last, part.Last), max(merged.Stage, part.Stage)
	}
	return merged
}
