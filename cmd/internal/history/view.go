package history

import (
	"errors"
	"slices"

	"github.com/fusebox/fusebox/cmd/internal/history/span"
	"github.com/fusebox/fusebox/cmd/internal/history/store"
)

// view is the segments as one query sees them. No flush or merge ends while it is in use.
type view struct {
	store    *store.Store
	segments []store.Segment
	// err is the first failure to read, other than damage.
	err error
}

func (h *History) withView(use func(*view)) error {
	v := &view{store: h.store}
	if h.store == nil {
		use(v)
		return nil
	}
	h.store.View(func(segments []store.Segment) {
		v.segments = segments
		use(v)
	})
	return v.err
}

// overlapping returns the segments of a kind that may have records from one second up to another.
func (v *view) overlapping(k *kind, from, to int64) []store.Segment {
	return slices.DeleteFunc(slices.Clone(v.segments), func(s store.Segment) bool { return s.Kind != k.name || s.To <= from || s.From >= to })
}

// read gives each block of some keys to take, and returns the windows in which one is damaged.
func (v *view) read(segments []store.Segment, take func(block), keys ...store.Key) span.Set {
	var damaged []span.Span
	for _, segment := range segments {
		err := v.readSegment(segment, take, keys)
		if errors.Is(err, store.ErrDamaged) {
			damaged = append(damaged, span.Span{From: segment.From, To: segment.To})
		} else if v.err == nil {
			v.err = err
		}
	}
	return span.Union(damaged)
}

func (v *view) readSegment(segment store.Segment, take func(block), keys []store.Key) error {
	r, err := v.store.Read(segment)
	if err != nil {
		return err
	}
	defer r.Close()
	for _, key := range keys {
		content, blockErr := r.Block(key)
		err = errors.Join(err, blockErr)
		take(block{content, r})
	}
	return err
}
