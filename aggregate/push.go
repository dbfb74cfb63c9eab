package aggregate

import (
	"cmp"
	"errors"
	"time"

	"github.com/fusebox/fusebox/discovery"
	"github.com/fusebox/fusebox/internal/slots"
	"github.com/fusebox/fusebox/stream"
)

// forgetPusherAfter is for how many stale periods a silent instance stays listed.
const forgetPusherAfter = 3

// Push takes a snapshot from an instance that sends its own. The instance leaves the totals when
// it has been silent for too long, as any other does; after its last snapshot it then goes at once.
func (a *Aggregator) Push(pushed stream.Pushed) error {
	limits := a.options.Limits
	if err := cmp.Or(limits.CheckName([]byte(pushed.Instance)), limits.CheckName([]byte(pushed.Cluster))); err != nil {
		return err
	}
	if pushed.Instance == "" {
		return errors.New("name the instance")
	}
	in, err := a.pusher(pushed.Cluster, stream.PushID(pushed.Instance))
	if err != nil {
		return err
	}
	in.pushing.Lock()
	defer in.pushing.Unlock()
	if in.expiry == nil {
		return nil // It expired just now, and its next snapshot brings it back.
	}
	err = in.feed.Take(pushed.Frame)
	in.mu.Lock()
	in.ended = err
	in.mu.Unlock()
	life := a.options.StaleAfter
	if !pushed.Last {
		life *= forgetPusherAfter
	}
	in.expiry.Reset(life)
	return err
}

func (a *Aggregator) pusher(cluster, id string) (*instance, error) {
	if c := a.Cluster(cluster); c != nil {
		if known, ok := c.pushers.Load(id); ok {
			return known.(*instance), nil
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.ctx.Err() != nil || !a.division.Load().Own.Has(slots.Of(id)):
		return nil, errors.New("this turbine does not take that instance's snapshots")
	case a.pushers >= a.options.MaxInstances:
		return nil, &stream.LimitError{What: "too many instances push", Key: "instances", Limit: a.options.MaxInstances}
	}
	c := a.ensureCluster(cluster)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.instances[id] == nil {
		c.add(c.newPusher(id))
	}
	return c.instances[id], nil
}

// newPusher needs the aggregator's lock, as does stopping what it returns.
func (c *Cluster) newPusher(id string) *instance {
	a := c.aggregator
	in := &instance{id: id, slot: slots.Of(id), cluster: c, pushes: true, dialedAt: time.Now(), feed: stream.NewFeed(id, c.raise, a.options.Limits)}
	in.target.Store(&discovery.Target{Cluster: c.name})
	in.pushing.Lock()
	defer in.pushing.Unlock()
	in.expiry = time.AfterFunc(a.options.StaleAfter, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		c.mu.Lock()
		if c.instances[id] == in {
			c.remove(in)
		}
		c.mu.Unlock()
		a.tidyClusters()
	})
	in.stop = func() {
		in.pushing.Lock()
		defer in.pushing.Unlock()
		in.expiry.Stop()
		in.expiry = nil
		in.feed.Release()
		c.pushers.Delete(id)
		a.pushers--
	}
	c.pushers.Store(id, in)
	a.pushers++
	return in
}
