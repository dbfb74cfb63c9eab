package discovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

var errNotATurbine = errors.New("not a Fusebox turbine, since /api/v1/clusters has no list; for a service or Netflix's Turbine, give its stream as a TARGET")

// newTurbine provides one target for each cluster of a Fusebox turbine: the cluster's rollup. One that
// has just ended is among them, since the turbine may have deltas of it that we lack.
func newTurbine(c *Config) (Provider, error) {
	r, err := c.registry("")
	if err != nil {
		return Provider{}, err
	}
	if base := r.bases[0]; strings.HasSuffix(base.Path, ".stream") {
		return Provider{}, fmt.Errorf("give the base URL, %s://%s, or give this stream as a TARGET", base.Scheme, base.Host)
	}
	var after url.Values
	c.canWait = func() bool { return after != nil }
	return r.provider(func(ctx context.Context, base *url.URL) ([]Target, error) {
		var reply struct {
			Clusters, EndedClusters []struct{ Name string }
			ClustersBegun           json.Number
		}
		err := r.getJSON(ctx, endpoint(base, "api/v1/clusters", after), &reply)
		after = nil
		if err == nil && reply.ClustersBegun != "" {
			after = url.Values{"after": {reply.ClustersBegun.String()}}
		}
		if errors.Is(err, statusError(http.StatusNotFound)) || (err == nil && reply.Clusters == nil) {
			return nil, errNotATurbine
		}
		var targets []Target
		for _, cluster := range slices.Concat(reply.Clusters, reply.EndedClusters) {
			rollup := endpoint(base, "turbine.stream", url.Values{"cluster": {cluster.Name}})
			targets = append(targets, Target{Cluster: cluster.Name, URL: rollup, Client: c.Client, Turbine: base})
		}
		return targets, err
	}), nil
}
