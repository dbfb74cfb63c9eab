package discovery

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

const maxClusterList = 4 << 20

// Turbine provides one target for each cluster of a Fusebox turbine: the cluster's rollup.
type Turbine struct {
	base   *url.URL
	client *http.Client
}

// NewTurbine takes the turbine's base URL, or its host and port.
func NewTurbine(address string, client *http.Client) (*Turbine, error) {
	base, err := parseAddress(strings.TrimSpace(address), "")
	if err != nil {
		return nil, fmt.Errorf("turbine %q: %w", withoutCredentials(address), err)
	}
	if strings.HasSuffix(base.Path, ".stream") {
		return nil, fmt.Errorf("turbine %q: give the base URL, %s://%s, or give this stream as a TARGET",
			withoutCredentials(address), base.Scheme, base.Host)
	}
	return &Turbine{base, client}, nil
}

// Name returns the base URL.
func (t *Turbine) Name() string { return Target{URL: t.base}.ID() }

// Targets asks the turbine for its clusters.
func (t *Turbine) Targets(ctx context.Context) ([]Target, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, t.base.JoinPath("api/v1/clusters").String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := t.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusNotFound {
		return nil, fmt.Errorf("answered %s", response.Status)
	}
	var reply struct{ Clusters []struct{ Name string } }
	err = json.NewDecoder(io.LimitReader(response.Body, maxClusterList)).Decode(&reply)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil || reply.Clusters == nil {
		return nil, fmt.Errorf("not a Fusebox turbine (/api/v1/clusters answered %s without a list); "+
			"for a service or Netflix's Turbine, give its stream as a TARGET", response.Status)
	}
	targets := make([]Target, len(reply.Clusters))
	for i, cluster := range reply.Clusters {
		rollup := t.base.JoinPath("turbine.stream")
		rollup.RawQuery = url.Values{"cluster": {cluster.Name}}.Encode()
		targets[i] = Target{cluster.Name, rollup}
	}
	return targets, nil
}
