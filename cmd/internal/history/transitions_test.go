package history

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	m "github.com/fusebox/fusebox/metrics"
)

func TestFiveThousandTransitionsInOneSecondCanAllBePagedAndFiltered(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		for i := range 100 {
			h := w.addHost(fmt.Sprint("host", i), m.Counts{})
			for command := range 50 {
				h.setOpen(fmt.Sprint("Get", command), true)
			}
		}
		w.run(1)
		w.hosts[7].setOpen("Get3", false)
		w.run(1)
		count := func(f Filter) int {
			f.Cluster, f.To, f.Limit = "shop", time.Now(), 333
			seen := map[string]bool{}
			for {
				page, more, err := w.Transitions(f)
				require.NoError(w, err)
				for _, t := range page {
					name := fmt.Sprint(t.Instance, t.Command, t.Open)
					require.False(w, seen[name], name)
					require.True(w, f.Before == nil || t.compare(*f.Before) < 0)
					seen[name], f.Before = true, &t.Cursor
				}
				if !more {
					return len(seen)
				}
			}
		}
		for _, wait := range []int{0, 61} {
			w.run(wait)
			assert.Equal(w, 5001, count(Filter{}))
			assert.Equal(w, 5000, count(Filter{Open: new(true)}))
			assert.Equal(w, 101, count(Filter{Command: "Get3"}))
			assert.Equal(w, 51, count(Filter{Instance: "host7"}))
			assert.Equal(w, 1, count(Filter{From: time.Unix(w.start+1, 0)}))
			w.kill()
			w.open()
		}
	})
}

func TestEveryOpeningEnds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		then   func(*world, *host)
		second int64
		reason Reason
	}{
		"it closes during a reconnect": {func(w *world, h *host) {
			h.cut = true
			w.run(20)
			h.setOpen("Get", false)
			w.run(20)
			h.cut = false
		}, 30, ReasonNone},
		"it closes in a time that is not caught up": {func(w *world, h *host) {
			h.cut = true
			h.setOpen("Get", false)
			w.run(30)
			h.cut, h.unsent = false, 0
		}, 10, ReasonGap},
		"the host leaves": {func(_ *world, h *host) { h.leaving = true }, 11, ReasonLeft},
		"the host restarts": {func(w *world, h *host) {
			h.stopped = true
			w.run(2)
			w.addHost("a", successes(1))
		}, 10, ReasonRestarted},
		"the host dies": {func(_ *world, h *host) { h.stopped = true }, 10, ReasonSilent},
		"the host dies while the dashboard is down": {func(w *world, h *host) {
			w.kill()
			h.stopped = true
			w.run(3600)
			w.open()
		}, 10, ReasonSilent},
	} {
		simulate(t, func(w *world) {
			h := w.addHost("a", failures(1))
			h.setOpen("Get", true)
			w.run(10)
			c.then(w, h)
			w.run(80)
			bothBeforeAndAfterSettling(w, func() {
				found := w.allTransitions()
				require.Len(w, found, 2, name)
				assert.Equal(w, []any{false, c.reason, c.second, "a"}, []any{found[0].Open, found[0].Reason, secondOf(found[0].Micros) - w.start, found[0].Instance}, name)
			})
		})
	}
}

func TestOpeningStaysOpenAcrossARestartOfTheDashboard(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		w.addHost("a", failures(1)).setOpen("Get", true)
		w.run(100)
		w.kill()
		w.run(50)
		w.open()
		w.run(300)
		assert.Len(w, w.allTransitions(), 1)
		assert.Equal(w, [][2]int64{{0, 450}}, w.since(w.back(time.Hour).Open...))
	})
}

func TestSecondOpeningEndsTheFirstWhoseClosingWasMissed(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		h := w.addHost("a", failures(1))
		h.setOpen("Get", true)
		w.run(10)
		h.cut = true
		h.setOpen("Get", false)
		w.run(5)
		h.cut, h.unsent = false, 0
		h.setOpen("Get", true)
		w.run(30)
		assert.Equal(w, []string{"15 true ", "10 false gap", "0 true "}, w.describeTransitions())
	})
}

func (w *world) describeTransitions() (texts []string) {
	for _, t := range w.allTransitions() {
		texts = append(texts, fmt.Sprintf("%d %t %s", secondOf(t.Micros)-w.start, t.Open, t.Reason))
	}
	return texts
}

func TestCircuitThatStaysOpenThroughAGapIsOpenAgainAfterIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		gap  func(*world, *host)
		want []string
	}{
		"the dashboard is down": {func(w *world, _ *host) {
			w.stop()
			w.run(90)
			w.open()
		}, []string{"36 true gap", "10 false gap", "0 true "}},
		"the host is cut off": {func(w *world, h *host) {
			h.cut = true
			w.run(90)
			h.cut = false
		}, []string{"36 true gap", "10 false silent", "0 true "}},
		"an emitter gets another origin from its reader": {func(w *world, h *host) {
			w.stop()
			w.run(25)
			h.origin, h.backlog = m.AssignedOrigin(99), nil
			w.open()
		}, []string{"35 true gap", "10 false gap", "0 true "}},
	} {
		simulate(t, func(w *world) {
			h := w.addHost("a", failures(1))
			h.origin = m.AssignedOrigin(h.origin)
			h.setOpen("Get", true)
			w.run(10)
			c.gap(w, h)
			w.run(40)
			bothBeforeAndAfterSettling(w, func() { assert.Equal(w, c.want, w.describeTransitions(), name) })
		})
	}
}

func TestOfTwoOpeningsInDoubtTheOneThatWentOnIsFoundWhenItEnds(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		a, b := w.addHost("a", failures(1)), w.addHost("b", failures(1))
		a.setOpen("Get", true)
		b.setOpen("Get", true)
		w.run(10)
		w.stop()
		b.setOpen("Get", false)
		w.run(90)
		w.open()
		w.run(50)
		assert.Len(w, w.allTransitions(), 4)
		a.setOpen("Get", false)
		w.run(5)
		assert.Equal(w, []string{"150 false ", "36 true gap"}, w.describeTransitions()[:2])
	})
}
