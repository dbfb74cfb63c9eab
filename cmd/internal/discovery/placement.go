package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
)

// Address is the parts of a stream's URL that a registry does not know, or has wrong.
// A zero part is left as the registry gives it.
type Address struct {
	Scheme string `yaml:"scheme"`
	Port   int    `yaml:"port"`
	Path   string `yaml:"path"`
}

// Placement turns the instances that a provider finds into targets.
type Placement struct {
	// Cluster takes every instance. Without it, ClusterLabel names the label or metadata that
	// gives each one's cluster, and failing that its service does.
	Cluster      string `yaml:"cluster"`
	ClusterLabel string `yaml:"clusterLabel"`
	Address      `yaml:",inline"`
	// ByCluster overrides the address for some clusters, whose names it holds in lower case.
	ByCluster map[string]Address `yaml:"-"`
	// TargetClient reaches the instances, if they need one of their own.
	TargetClient *http.Client `yaml:"-"`
}

// Validate returns what is wrong with an address, or nil.
func (a Address) Validate() error {
	if a.Scheme != "" && a.Scheme != "http" && a.Scheme != "https" {
		return fmt.Errorf("scheme %q: expected http or https", a.Scheme)
	}
	if a.Port < 0 || a.Port > 65535 {
		return errors.New("port: expected 1 to 65535")
	}
	return nil
}

// Entry is one instance as a registry lists it.
type Entry struct {
	Service string
	// Host may have a port of its own, which Port replaces.
	Host, Port   string
	Scheme, Path string
	Labels       map[string]string
}

// Target returns the stream of an instance.
func (p *Placement) Target(in Entry) (Target, error) {
	cluster := cmp.Or(p.Cluster, in.Labels[p.ClusterLabel], in.Service, DefaultCluster)
	own := p.ByCluster[strings.ToLower(cluster)]
	host, port, err := net.SplitHostPort(in.Host)
	if err != nil {
		host = strings.Trim(in.Host, "[]")
	}
	// Spring registers the port of its actuator endpoints under this name. Consul allows no dot in one.
	port = cmp.Or(in.Labels["management.port"], in.Labels["management_port"], in.Port, port)
	if fixed := cmp.Or(own.Port, p.Port); fixed != 0 {
		port = strconv.Itoa(fixed)
	}
	path := strings.TrimPrefix(cmp.Or(in.Path, own.Path, p.Path, defaultPath), "/")
	// A host that smuggles in a path or credentials must not choose what is fetched.
	if strings.ContainsAny(host+port, `/?#@ "'`) {
		return Target{}, fmt.Errorf("%q is not a host and port", withoutCredentials(in.Host))
	}
	hostPort := strings.TrimSuffix(net.JoinHostPort(host, port), ":")
	address, err := parseAddress(cmp.Or(own.Scheme, p.Scheme, in.Scheme, "http")+"://"+hostPort+"/"+path, "")
	if err != nil {
		return Target{}, fmt.Errorf("%q: %w", hostPort, err)
	}
	return Target{Cluster: cluster, URL: address, Client: p.TargetClient}, nil
}

// SkippedError comes with a list that is usable, but leaves out entries that are not.
type SkippedError struct {
	Count int
	First error
}

func (e *SkippedError) Error() string {
	return fmt.Sprintf("left out %d of its entries; the first: %v", e.Count, e.First)
}

// targets keeps the good instances, so that one bad registration does not hide a fleet.
func (p *Placement) targets(instances []Entry) ([]Target, error) {
	var targets []Target
	var skipped SkippedError
	for _, in := range instances {
		if target, err := p.Target(in); err != nil {
			skipped.Count++
			skipped.First = cmp.Or(skipped.First, err)
		} else {
			targets = append(targets, target)
		}
	}
	if skipped.Count > 0 {
		return targets, &skipped
	}
	return targets, nil
}

// Parse is [ParseTarget] with the placement's cluster and address as defaults. A whole URL stays as it is.
func (p *Placement) Parse(text string) (Target, error) {
	cluster, address, named := cutCluster(text)
	target, err := ParseTarget(text)
	if !named {
		cluster = cmp.Or(p.Cluster, DefaultCluster)
	}
	if !strings.ContainsAny(address, "/@") && (err == nil || (p.Port != 0 && cluster != "")) {
		fixed := *p
		fixed.Cluster = cluster
		return fixed.Target(Entry{Host: address})
	}
	target.Cluster, target.Client = cluster, p.TargetClient
	return target, err
}
