package history

import (
	"github.com/fusebox/fusebox/cmd/internal/history/store"
)

// load opens the store, and takes up where the last run left off.
func (h *History) load() error {
	old, err := h.openFormat1()
	if err != nil {
		return err
	}
	defer old.close()
	opened, entries, err := store.Open(h.config.Dir)
	if err != nil {
		return err
	}
	h.store, h.catalog = opened, loadCatalog(opened.Catalog())
	h.replay(entries)
	if h.state.Clock.Time == 0 {
		h.state.Clock.Time = newestStart(opened.Segments())
	}
	h.migrate(old)
	return nil
}

// replay takes the journal's records, and the state of its last entry.
func (h *History) replay(entries [][]byte) {
	records := h.unflushed[0]
	damaged := false
	for _, content := range entries {
		saved, err := decodeEntry(content, records)
		if err != nil || saved.State == nil {
			damaged = true
			continue
		}
		// This entry's ledger vouches for the calls of the damaged one, so they will not be taken again.
		if damaged && h.state.Written != 0 {
			records.addInterval(keyOf(), interval{From: h.state.Written - longestPause, To: saved.State.Written, Kind: gapInterval})
		}
		h.state, damaged = saved.State, false
		for _, name := range saved.Named {
			known := h.catalog.ensureName(name)
			if known.Last == 0 {
				known.noteSecond(h.state.Written)
			}
		}
	}
	h.state.restore()
	h.replayCatalog(records)
}

// replayCatalog gives the catalog what it learnt from some records after it was last saved.
func (h *History) replayCatalog(records *batch) {
	for id, content := range records.blocks {
		if id.kind == secondPoints {
			known := h.catalog.ensureKey(id.key)
			for _, p := range (block{content: string(content)}).appendPoints(nil) {
				known.noteSecond(p.Start)
				known.noteSecond(p.Seconds[0].To - 1)
			}
		}
	}
	for _, c := range h.state.Clusters {
		for t := range (block{content: string(records.blocks[blockID{transitionRecords, c.key}])}).transitions {
			h.keepAround(c.name, &t)
		}
	}
}
