package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// problems is what has gone wrong and has not been put right.
type problems struct {
	writing, maintaining error
	// format1 says why an earlier release's file is still there.
	format1 string
}

// thinningShownFor is how long the size cap is reported after it last cost something.
const thinningShownFor = 6 * hour

func (h *History) setFailure(field *error, err error) {
	h.mu.Lock()
	isNew := err != nil && *field == nil
	*field = err
	h.publishAndUnlock()
	if isNew {
		h.log.Warn("history is not being saved", "reason", err)
	}
}

func (h *History) isFailing() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.problems.writing != nil
}

// overview is what every message to the live page has of history. It is published whenever it may have
// changed, so that a circuit's trip does not wait for a write on its way to the page.
type overview struct {
	problems []string
	clusters []string
}

// publishAndUnlock releases h.mu.
func (h *History) publishAndUnlock() {
	h.overview.Store(&overview{h.describeProblems(), slices.Sorted(maps.Keys(h.catalog.clusters))})
	h.mu.Unlock()
}

// Clusters returns the names of the clusters that history knows, in order.
func (h *History) Clusters() []string { return slices.Clone(h.overview.Load().clusters) }

// Problem says what is not being recorded or cannot be read, and why. It is empty if all is well.
func (h *History) Problem() string {
	said := slices.Clip(h.overview.Load().problems)
	if h.store != nil && len(h.store.Damaged()) > 0 {
		said = append(said, fmt.Sprintf("History has damaged files in %s, and all but the damaged parts can be read: %s", h.config.Dir, someOf(h.store.Damaged())))
	}
	return strings.Join(said, ". ")
}

func (h *History) describeProblems() []string {
	var said []string
	say := func(holds bool, format string, args ...any) {
		if holds {
			said = append(said, fmt.Sprintf(format, args...))
		}
	}
	lately := func(at, within int64) bool {
		return at != 0 && at > h.state.Written-within && at <= h.state.Written+minute
	}

	say(h.problems.writing != nil, "History is not being saved: %v", h.problems.writing)
	if h.problems.writing == nil && h.problems.maintaining != nil {
		first, _, _ := strings.Cut(h.problems.maintaining.Error(), "\n")
		say(true, "History cannot merge its files: %s", first)
	}
	say(h.problems.format1 != "", "%s", h.problems.format1)
	cut := lately(h.state.CutAt, thinningShownFor)
	say(cut, "History is at its size cap, so it has dropped its fine points and its oldest records (history.maxBytes is %d)", h.config.MaxBytes)
	say(!cut && lately(h.state.ThinnedAt, thinningShownFor),
		"History is at its size cap, so it has thinned its fine points early (history.maxBytes is %d)", h.config.MaxBytes)
	say(lately(h.catalog.refusedAt, longestPause), "History leaves out some commands, since there are too many (history.commands is %d)", h.config.Commands)
	return said
}

func someOf(names []string) string {
	const most = 3
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
