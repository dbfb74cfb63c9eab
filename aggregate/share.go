package aggregate

import (
	"iter"
	"slices"

	"github.com/fusebox/fusebox/metrics"
)

// Share is the part of a cluster that an aggregator has itself. It is what the others of a fleet need
// for their [Remote] and their inputs [FromPeer].
type Share struct{ log *Log }

// Shares returns those of the clusters in which the aggregator has instances or deltas of its own, or
// that listed accepts. One that only others have is left out, or none could ever go.
func (a *Aggregator) Shares(listed func(cluster string) bool) (shares []Share) {
	for _, l := range a.Logs() {
		s := Share{l}
		if listed(l.name) || s.HasSources() || l.hasOwnDeltas() {
			shares = append(shares, s)
		}
	}
	return shares
}

// Name returns the cluster's name.
func (s Share) Name() string { return s.log.name }

// HasSources is [Cluster.HasSources].
func (s Share) HasSources() bool {
	c := s.log.cluster.Load()
	return c != nil && c.HasSources()
}

func (s Share) rollup() localRollup {
	c := s.log.cluster.Load()
	if c == nil {
		return localRollup{snapshot: s.log.emptySnapshot()}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.localRollup()
}

// Claims returns the registries that the share has. Callers must not change them.
func (s Share) Claims() Claims { return s.rollup().claims }

// Changed is [Log.Changed].
func (s Share) Changed() <-chan struct{} { return s.log.Changed() }

// Report is [Log.Report] for the share.
func (s Share) Report(metrics.Position, metrics.Extent) *metrics.Report {
	return s.log.report(s.rollup().snapshot, false, &s.log.ownThrough)
}

// Deltas is [Log.Deltas] for the share.
func (s Share) Deltas(after, until metrics.Position) iter.Seq[*metrics.Delta] {
	return slices.Values(s.log.between(after, until, (*logEntry).isOwn))
}
