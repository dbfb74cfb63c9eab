// Package discovery produces the lists of targets that an aggregator follows.
package discovery

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// DefaultCluster is the cluster of a target that names none.
const DefaultCluster = "default"

const defaultPath = "/hystrix.stream"

// Target is a stream to follow, and the cluster that it counts toward.
type Target struct {
	Cluster string
	URL     *url.URL
}

// ID names the target wherever people may see it: its whole URL, less any credentials.
func (t Target) ID() string {
	public := *t.URL
	public.User = nil
	return public.String()
}

// ParseTarget reads [CLUSTER=]URL or [CLUSTER=]host:port. The second form stands for
// http://host:port/hystrix.stream.
func ParseTarget(text string) (Target, error) {
	target, address := Target{Cluster: DefaultCluster}, strings.TrimSpace(text)
	// An equals sign after one of these belongs to the URL.
	if name, rest, found := strings.Cut(address, "="); found && !strings.ContainsAny(name, ":/?") {
		target.Cluster, address = strings.TrimSpace(name), strings.TrimSpace(rest)
	}
	var err error
	if target.URL, err = parseAddress(address, defaultPath); target.Cluster == "" {
		err = errors.New("put a cluster name before the =, or leave the = out")
	}
	if err != nil {
		return Target{}, fmt.Errorf("target %q: %w", withoutCredentials(text), err)
	}
	return target, nil
}

var (
	brokenScheme = regexp.MustCompile(`(?i)^https?(:/?[^/0-9]|:?//?$|/|;)`)
	credentials  = regexp.MustCompile(`(^|//|=)[^=/]*:[^/].*@`)
)

// parseAddress reads a URL, or a host and port to which it adds path.
func parseAddress(address, path string) (*url.URL, error) {
	short := !strings.Contains(address, "://")
	if short && brokenScheme.MatchString(address) {
		return nil, errors.New("start the URL with http:// or https://")
	}
	if short {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	switch {
	case err != nil || strings.ContainsAny(u.Host, ",;") || (u.Host[:min(1, len(u.Host))] != "[" && strings.Count(u.Host, ":") > 1):
		return nil, errors.New("write one host:port with a numeric port, such as localhost:8080, or one URL")
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, fmt.Errorf("change %s:// to http:// or https://", u.Scheme)
	case u.Hostname() == "":
		return nil, errors.New("add a host, as in localhost:8080")
	case short && u.Port() == "":
		return nil, fmt.Errorf("add a port, as in %s:8080, or write a whole URL", u.Hostname())
	}
	if port, _ := strconv.Atoi(u.Port()); u.Port() != "" && (port < 1 || port > 65535) {
		return nil, errors.New("use a port from 1 to 65535")
	}
	if short && u.Path == "" {
		u.Path = path
	}
	u.Host, u.Fragment = strings.ToLower(u.Host), ""
	return u, nil
}

// withoutCredentials works on text that may not parse as a URL.
func withoutCredentials(text string) string { return credentials.ReplaceAllString(text, "${1}...@") }
