package history

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"time"

	"github.com/fusebox/fusebox/cmd/internal/history/store"
	"github.com/fusebox/fusebox/metrics"
)

// Times in this package are Unix seconds, and lengths are seconds, unless they say otherwise.
const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
	// settleAfter is the age past which no more deltas come for a second.
	settleAfter = int64(metrics.MaxLateness/time.Second) + 5
	// wholeRetention is a length that only the setting limits.
	wholeRetention = math.MaxInt64
)

// kind is one sort of record, with segments of its own.
type kind struct {
	name string
	// step is the length of its points, or 0 if it has other records.
	step int64
	kept int64
	// A segment starts out with one window of time, and is later merged into a longer one.
	window, mergedWindow int64
}

var (
	secondPoints    = &kind{"1s", 1, 16 * minute, minute, hour}
	tenSecondPoints = &kind{"10s", 10, 3*hour + minute, minute, 10 * minute}
	minutePoints    = &kind{"1m", minute, day + minute, minute, hour}
	tenMinutePoints = &kind{"10m", 10 * minute, wholeRetention, 10 * minute, 6 * hour}
	// A query reads a window's transitions whole, so their windows stay short.
	transitionRecords = &kind{"transitions", 0, wholeRetention, 10 * minute, 10 * minute}
	intervalRecords   = &kind{"intervals", 0, wholeRetention, 10 * minute, 6 * hour}

	// tiers is the kinds of point. Each step divides the next.
	tiers = []*kind{secondPoints, tenSecondPoints, minutePoints, tenMinutePoints}
	// kinds is in the order of the numbers by which the journal names them.
	kinds = []*kind{secondPoints, tenSecondPoints, minutePoints, tenMinutePoints, transitionRecords, intervalRecords}
)

// The stages of a segment.
const (
	// A fresh segment has whole histograms, so that a late delta can be added exactly.
	stageFresh = iota
	// A settled one has only their summaries.
	stageSettled
	// A selected one has only the seconds around openings and bursts of errors.
	stageSelected
)

// floor rounds a time down to a multiple of a length.
func floor(t, length int64) int64 { return t - (t%length+length)%length }

// keyOf returns the key of a cluster, of a cluster's command, or with no names of the dashboard itself.
// A command's key is the one that format 1 gave it.
func keyOf(names ...string) store.Key {
	var text []byte
	for _, name := range names {
		text = append(binary.AppendVarint(text, int64(len(name))), name...)
	}
	digest := sha256.Sum256(text)
	return store.Key(digest[:])
}
