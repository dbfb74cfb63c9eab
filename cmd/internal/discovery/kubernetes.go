package discovery

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strconv"
)

// pod is the parts of a Kubernetes pod that say where its stream is.
type pod struct {
	Metadata struct{ Labels, Annotations map[string]string }
	Spec     struct {
		Containers []struct {
			Ports []struct {
				ContainerPort int
				Protocol      string
			}
		}
	}
	Status struct{ PodIP string }
}

// newKubernetes lists running pods, ready or not: one whose dependency is failing is often not
// ready, and is the one that people need to see.
func newKubernetes(c *Config) (Provider, error) {
	if c.Selector == "" && c.Namespace == "" {
		return Provider{}, errors.New("give a namespace or a selector, such as app=shop")
	}
	r, err := c.registry("")
	if err != nil {
		return Provider{}, err
	}
	path := "api/v1/pods"
	if c.Namespace != "" {
		path = "api/v1/namespaces/" + url.PathEscape(c.Namespace) + "/pods"
	}
	return r.provider(func(ctx context.Context, base *url.URL) ([]Target, error) {
		var found []Entry
		query := url.Values{"labelSelector": {c.Selector}, "fieldSelector": {"status.phase=Running"}, "limit": {"500"}}
		for {
			var page struct {
				Kind     string
				Metadata struct{ Continue string }
				Items    []pod
			}
			if err := r.getJSON(ctx, endpoint(base, path, query), &page); err != nil {
				return nil, err
			} else if page.Kind != "PodList" {
				return nil, r.unexpected()
			}
			for _, p := range page.Items {
				if p.Status.PodIP != "" {
					found = append(found, p.instance())
				}
			}
			if page.Metadata.Continue == "" {
				return c.targets(found)
			}
			query.Set("continue", page.Metadata.Continue)
		}
	}), nil
}

func (p *pod) instance() Entry {
	labels, annotations := p.Metadata.Labels, p.Metadata.Annotations
	port := annotations["fusebox/port"]
	for _, container := range p.Spec.Containers {
		for _, declared := range container.Ports {
			if declared.Protocol == "TCP" {
				port = cmp.Or(port, strconv.Itoa(declared.ContainerPort))
			}
		}
	}
	return Entry{
		Service: cmp.Or(labels["app.kubernetes.io/name"], labels["app"]), Host: p.Status.PodIP, Port: port,
		Scheme: annotations["fusebox/scheme"], Path: annotations["fusebox/path"], Labels: labels,
	}
}
