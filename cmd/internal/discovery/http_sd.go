package discovery

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
)

// targetGroup is an item of Prometheus's file_sd and http_sd.
type targetGroup struct {
	Targets []string          `json:"targets" yaml:"targets"`
	Labels  map[string]string `json:"labels"  yaml:"labels"`
}

func (p Placement) fromGroups(groups []targetGroup) ([]Target, error) {
	p.ClusterLabel = cmp.Or(p.ClusterLabel, "cluster")
	var targets []Target
	for i, group := range groups {
		labels := group.Labels
		path := labels["__stream_path__"]
		// In a list shared with Prometheus this label is the path of the metrics.
		if scraped := labels["__metrics_path__"]; path == "" && strings.Contains(scraped, "stream") {
			path = scraped
		}
		for _, address := range group.Targets {
			target, err := p.Target(Entry{Host: address, Scheme: cmp.Or(labels["__scheme__"], labels["scheme"]), Path: path, Labels: labels})
			if strings.Contains(address, "/") {
				target, err = p.Parse(address)
				target.Cluster = cmp.Or(p.Cluster, labels[p.ClusterLabel], target.Cluster)
			}
			if err != nil {
				return nil, fmt.Errorf("group %d: %w", i+1, err)
			}
			targets = append(targets, target)
		}
	}
	return targets, nil
}

func newHTTP(c *Config) (Provider, error) {
	r, err := c.registry("")
	if err != nil {
		return Provider{}, err
	}
	return r.provider(func(ctx context.Context, base *url.URL) ([]Target, error) {
		var groups []targetGroup
		if err := r.getJSON(ctx, base, &groups); err != nil {
			return nil, err
		}
		return c.fromGroups(groups)
	}), nil
}
