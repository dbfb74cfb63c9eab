package history

import (
	"maps"
	"math"
	"strings"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// Reason says why history ended an opening whose closing it did not see. Its numbers are stored.
type Reason uint8

// The reasons.
const (
	// ReasonNone is that of a transition that the instance reported.
	ReasonNone Reason = iota
	// ReasonLeft means that the instance said goodbye.
	ReasonLeft
	// ReasonRestarted means that it came back as another registry.
	ReasonRestarted
	// ReasonGap means that some of its reports never came.
	ReasonGap
	// ReasonSilent means that it stopped reporting.
	ReasonSilent
)

// String returns the reason's name in the API, which is empty for [ReasonNone].
func (r Reason) String() string {
	return map[Reason]string{ReasonLeft: "left", ReasonRestarted: "restarted", ReasonGap: "gap", ReasonSilent: "silent"}[r]
}

const (
	// lastingHole is the age at which a hole is taken to hide a closing. Most are filled within seconds.
	lastingHole = 15
	// pastBacklog is the silence after which an instance cannot tell all that it did meanwhile.
	pastBacklog = int64(metrics.Backlog/time.Second) + 5
	// reconnectTime is what sources get after a start of the dashboard, before their silence counts.
	reconnectTime = 10
)

// circuit is the newest transition of a command on one origin. A closing is remembered for a while, since
// the opening before it may still come.
type circuit struct {
	Open   bool
	Micros int64
	// Assumed marks a closing that was not reported, so that the circuit may still be open.
	Assumed bool
}

func (r *recording) storeTransition(c *cluster, o *origin, name string, to circuit, reason Reason) {
	r.state.Sequence++
	t := &Transition{Cursor{to.Micros, r.state.Sequence}, name, o.Instance, to.Open, reason}
	r.records.addTransition(c.key, t)
	r.keepAround(c.name, t)
}

// keepAround has the seconds around a transition kept.
func (r *recording) keepAround(cluster string, t *Transition) {
	known := r.catalog.byName[commandName{cluster, t.Command}]
	if known != nil {
		known.Selection.keepAround(secondOf(t.Micros))
	}
}

// recordTransition takes a transition that an origin reported.
func (r *recording) recordTransition(c *cluster, o *origin, t *metrics.Transition) {
	next := circuit{Open: t.Open, Micros: t.At.UnixMicro()}
	r.admit(c, t.Command, secondOf(next.Micros))
	previous := o.Circuits[t.Command]
	if previous.Open && next.Open && next.Micros > previous.Micros {
		// The closing between the two is in a hole.
		r.storeTransition(c, o, t.Command, circuit{Micros: o.lastHeardBetween(previous.Micros, next.Micros)}, ReasonGap)
	}
	if previous.Assumed && !next.Open && next.Micros > previous.Micros {
		r.reopen(c, o, t.Command, next.Micros-1)
	}
	r.storeTransition(c, o, t.Command, next, ReasonNone)
	if next.Micros >= previous.Micros {
		o.setCircuit(t.Command, next)
	}
}

// lastHeardBetween returns where the covers that include one moment end, if that is before another.
func (o *origin) lastHeardBetween(from, to int64) int64 {
	for _, stretch := range o.Counted {
		if stretch.To+o.Offset >= from {
			return min(stretch.To+o.Offset, to)
		}
	}
	return from
}

// closeCircuits ends, at one moment, the origin's openings that began before another.
func (r *recording) closeCircuits(c *cluster, o *origin, at, openedBefore int64, reason Reason) {
	for name, last := range o.Circuits {
		if last.Open && last.Micros < openedBefore {
			o.Circuits[name] = circuit{Micros: max(at, last.Micros), Assumed: true}
			r.storeTransition(c, o, name, o.Circuits[name], reason)
		}
	}
}

// endOpenings closes the circuits whose closing will not come.
func (r *recording) endOpenings(c *cluster, o *origin) {
	if len(o.Circuits) == 0 {
		return
	}
	if o.HolesAge >= lastingHole {
		for _, hole := range o.holes() {
			r.closeCircuits(c, o, hole.From, hole.To, ReasonGap)
		}
	}
	tooLong := r.uptime >= reconnectTime && r.now-secondOf(o.Heard) > pastBacklog
	switch {
	case o.Silence < silentAfter:
	case o.Left:
		r.closeCircuits(c, o, o.Heard, math.MaxInt64, ReasonLeft)
	case o.Replaced && o.IsAssigned:
		r.closeCircuits(c, o, o.Heard, math.MaxInt64, ReasonGap)
	case o.Replaced:
		r.closeCircuits(c, o, o.Heard, math.MaxInt64, ReasonRestarted)
	case tooLong || o.Silence > forgetAfter:
		r.closeCircuits(c, o, o.Heard, math.MaxInt64, ReasonSilent)
	}
	maps.DeleteFunc(o.Circuits, func(_ string, last circuit) bool {
		return !last.Open && !last.Assumed && secondOf(last.Micros) < r.now-settleAfter
	})
}

// reopen undoes an assumed closing, from when the origin's reports went on, and no later than some moment.
func (r *recording) reopen(c *cluster, o *origin, name string, latest int64) {
	at := o.Circuits[name].Micros
	for _, stretch := range o.Counted {
		if stretch.From+o.Offset <= latest {
			at = max(at, stretch.From+o.Offset)
		}
	}
	o.Circuits[name] = circuit{Open: true, Micros: at}
	r.storeTransition(c, o, name, o.Circuits[name], ReasonGap)
}

// resumeOpenings finds the circuits that have stayed open through a gap. A rollup says only on how many hosts
// each is open, so that must account for all that are in doubt. The others are found when they close.
func (r *recording) resumeOpenings(c *cluster, rollup *metrics.Snapshot) {
	if rollup == nil {
		return
	}
	open, inDoubt := map[string]int64{}, map[string][]*origin{}
	for _, o := range c.Origins {
		for name, last := range o.Circuits {
			open[name] += metrics.Flag(last.Open)
			if last.Assumed && o.Silence < silentAfter {
				inDoubt[name] = append(inDoubt[name], o)
			}
		}
	}
	surplusFor := map[string]int{}
	for name, origins := range inDoubt {
		live := rollup.Find(metrics.Command, name)
		if live == nil || live.Levels.OpenHosts < open[name]+int64(len(origins)) {
			continue
		}
		// A rollup is ahead of the deltas, so for a moment it has openings that have yet to come.
		surplusFor[name] = c.surplusFor[name] + 1
		if surplusFor[name] > silentAfter {
			for _, o := range origins {
				r.reopen(c, o, name, o.Heard)
			}
		}
	}
	c.surplusFor = surplusFor
}

// passDoubtsTo is for an emitter that may have got a new origin only because its reader has restarted.
func (o *origin) passDoubtsTo(next *origin) {
	for name, last := range o.Circuits {
		_, isKnown := next.Circuits[name]
		if last.Assumed && !isKnown {
			next.setCircuit(name, last)
			delete(o.Circuits, name)
		}
	}
}

func (o *origin) setCircuit(name string, to circuit) {
	if o.Circuits == nil {
		o.Circuits = map[string]circuit{}
	}
	o.Circuits[strings.Clone(name)] = to
}

// recordOpenHosts notes, for the origins that a second's deltas cover, which circuits were open in it.
// That places an opening that no sample saw, because it was brief or has been caught up.
func (r *recording) recordOpenHosts(c *cluster, second int64, origins map[*origin]bool) {
	openHosts := map[string]int64{}
	for o := range origins {
		for name, last := range o.Circuits {
			if (last.Open && secondOf(last.Micros) <= second) || (!last.Open && secondOf(last.Micros-1) == second) {
				openHosts[name]++
			}
		}
	}
	for name, hosts := range openHosts {
		known := r.admit(c, name, second)
		if known != nil {
			r.records.addPoint(known.Key, new(levelsPoint(second, second+1, Levels{Hosts: hosts, OpenHosts: hosts})))
		}
	}
}
