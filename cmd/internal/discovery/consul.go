package discovery

import (
	"cmp"
	"context"
	"net/url"
	"strconv"
)

func newConsul(c *Config) (Provider, error) {
	r, err := c.registry("http://127.0.0.1:8500")
	if err != nil {
		return Provider{}, err
	}
	return r.perService(func(ctx context.Context, base *url.URL, service string) (found []Entry, err error) {
		var entries []struct {
			Node    struct{ Address string }
			Service struct {
				Address string
				Port    int
				Meta    map[string]string
			}
		}
		query := url.Values{"passing": {"true"}, "ns": {c.Namespace}, "filter": {c.Selector}}
		err = r.getJSON(ctx, endpoint(base, "v1/health/service/"+url.PathEscape(service), query), &entries)
		for _, e := range entries {
			found = append(found, Entry{
				Service: service, Host: cmp.Or(e.Service.Address, e.Node.Address), Port: strconv.Itoa(e.Service.Port),
				Scheme: schemeFor(e.Service.Meta["secure"] == "true"), Labels: e.Service.Meta,
			})
		}
		return found, err
	})
}

func schemeFor(secure bool) string {
	if secure {
		return "https"
	}
	return "http"
}
