package simulation_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fusebox/fusebox/breaker"
)

var seeds = flag.Int("seeds", 1, "how many seeds to simulate in each layout")

var members = []string{"a:80", "b:80", "c:80"}

// layouts has the programs of each. Services push over HTTP to the first.
var layouts = map[string][]role{
	"dashboard": {{address: dashboard, hasHistory: true}},
	"turbine":   {{address: "a:80"}, {address: dashboard, turbines: []string{"a:80"}, hasHistory: true}},
	"tiers": {
		{address: "a:80"}, {address: "top:80", turbines: []string{"a:80"}}, {address: dashboard, turbines: []string{"top:80"}, hasHistory: true},
	},
	"fleet": {
		{address: "a:80", inFleet: true}, {address: "b:80", inFleet: true}, {address: "c:80", inFleet: true},
		{address: dashboard, turbines: members, hasHistory: true},
	},
}

// simulation is a world in which things happen at random.
type simulation struct {
	*world
	random   *rand.Rand
	roles    []role
	services []*service
}

// simulate runs a story in each layout, as a small fleet and as one so large that its deltas are merged.
func simulate(t *testing.T, story func(*simulation)) {
	for name, roles := range layouts {
		for size, allowance := range map[string]int64{"small": 0, "large": 1} {
			for seed := range uint64(*seeds) {
				t.Run(fmt.Sprintf("%s/%s/%d", name, size, seed), func(t *testing.T) {
					// The ids of a fleet's members are random, and decide who has which slot.
					cryptotest.SetGlobalRandom(t, seed)
					inWorld(t, func(w *world) {
						w.unmergedAllowance = allowance
						s := &simulation{world: w, random: rand.New(rand.NewPCG(seed, uint64(len(roles)))), roles: roles}
						for _, r := range roles {
							w.start(r)
						}
						time.Sleep(3 * time.Second)
						for range 8 {
							s.addService()
						}
						s.pass(8, 12)
						story(s)
					})
				})
			}
		}
	}
}

func (s *simulation) note(format string, args ...any) {
	s.Logf("%6.2f %s", time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}

func (s *simulation) between(least, most int) time.Duration {
	return time.Duration(least)*time.Second + time.Duration(s.random.Int64N(int64(most-least)*int64(time.Second)))
}

func (s *simulation) pass(least, most int) { synctest.Sleep(s.between(least, most)) }

func (s *simulation) addService() {
	service, way := s.newService(breaker.VolumeThreshold(5)), s.random.IntN(4)
	switch {
	case way == 0:
		service.pushTo(s.roles[0].address)
	case way == 1 && s.roles[0].inFleet:
		service.pushOverNATS()
	default:
		service.beFollowed()
	}
	s.note("%s starts, in way %d", service.address, way)
	s.services = append(s.services, service.callAtRandom(rand.New(rand.NewPCG(s.random.Uint64(), 0))))
}

func (s *simulation) takeService() *service {
	i := s.random.IntN(len(s.services))
	service := s.services[i]
	s.services = slices.Delete(s.services, i, i+1)
	return service
}

func (s *simulation) replaceService() {
	service := s.takeService()
	s.note("%s stops", service.address)
	service.stop()
	s.addService()
}

// breakSomething returns how to mend it, and a name for what is broken.
func (s *simulation) breakSomething(isBroken func(name string) bool) (name string, mend func()) {
	p, service := s.programs[s.roles[s.random.IntN(len(s.roles))].address], s.services[s.random.IntN(len(s.services))]
	restart := func() { s.start(p.role) }
	faults := []struct {
		name, what string
		do, mend   func()
	}{
		{p.role.address, "is stopped", p.stop, restart},
		{p.role.address, "is killed", p.kill, restart},
		{p.role.address, "is cut off", func() { p.setCutOff(true) }, func() { p.setCutOff(false) }},
		{p.role.address, "reads nothing", func() { p.stall(s.between(1, 15)) }, func() {}},
		{service.address, "is cut off", func() { service.setCutOff(true) }, func() { service.setCutOff(false) }},
		{"NATS", "is down", func() { s.nats.SetDown(true) }, func() { s.nats.SetDown(false) }},
	}
	if !s.roles[0].inFleet {
		faults = faults[:len(faults)-1]
	}
	fault := faults[s.random.IntN(len(faults))]
	if isBroken(fault.name) {
		return "", func() {}
	}
	s.note("%s %s", fault.name, fault.what)
	fault.do()
	return fault.name, func() {
		s.note("%s is back", fault.name)
		fault.mend()
	}
}

func (s *simulation) finish() {
	s.pass(20, 25)
	for _, service := range s.services {
		service.stop()
	}
	s.note("all have stopped")
	s.pass(10, 11)
}

func TestHistoryIsExactThroughFaultsThatLoseNothing(t *testing.T) {
	simulate(t, func(s *simulation) {
		for range 6 {
			s.replaceService()
			s.pass(3, 8)
			_, mend := s.breakSomething(func(string) bool { return false })
			s.pass(0, 40)
			// It has all its calls still, when there is somebody to take them again.
			s.addService()
			s.pass(0, 5)
			mend()
			s.pass(20, 25)
		}
		s.finish()
		s.requireExact(commands...)
		assert.Equal(s, s.truth.openings.Load(), s.requireOpeningsEnded())
	})
}

func TestHistoryMarksWhatItMissesWhenFaultsPileUp(t *testing.T) {
	simulate(t, func(s *simulation) {
		broken := map[string]func(){}
		var order []string
		mendOldest := func() {
			broken[order[0]]()
			delete(broken, order[0])
			order = order[1:]
		}
		for range 40 {
			switch choice := s.random.IntN(8); {
			case choice == 0:
				s.replaceService()
			case choice == 1:
				service := s.takeService()
				s.note("%s is killed", service.address)
				service.kill()
				s.addService()
			case choice < 5 && len(order) < 3:
				name, mend := s.breakSomething(func(name string) bool { return broken[name] != nil })
				if name != "" {
					broken[name], order = mend, append(order, name)
				}
			case len(order) > 0:
				mendOldest()
			}
			s.pass(0, 16)
		}
		for len(order) > 0 {
			mendOldest()
		}
		s.finish()
		c := s.requireHonest(commands...)
		s.pass(90, 91)
		assert.Positive(s, s.requireOpeningsEnded())
		s.Logf("%d of %d calls, and %d seconds marked", c.recorded, c.made, len(c.gaps))
		assert.Less(s, len(c.gaps), int(time.Since(s.began).Seconds())-120, "nearly everything is marked")
	})
}
