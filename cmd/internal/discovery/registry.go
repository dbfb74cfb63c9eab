package discovery

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// registry is the addresses of one HTTP API.
type registry struct {
	*Config
	bases []*url.URL
	// current is the index of the address that answered last.
	current int
}

func (c *Config) registry(defaultURL string) (*registry, error) {
	r := &registry{Config: c}
	addresses := []string{cmp.Or(c.URL, defaultURL)}
	if !strings.Contains(c.URL, "?") {
		addresses = strings.Split(addresses[0], ",")
	}
	for _, address := range addresses {
		base, err := parseAddress(strings.TrimSpace(address), "")
		if err != nil {
			return nil, fmt.Errorf("url %q: %w", withoutCredentials(address), err)
		}
		r.bases = append(r.bases, base)
	}
	return r, nil
}

// provider tries each address in turn, starting with the one that worked last time.
func (r *registry) provider(fetch func(context.Context, *url.URL) ([]Target, error)) Provider {
	name := strings.Join(strings.Fields(strings.Join([]string{
		r.Type, Target{URL: r.bases[0]}.ID(), r.Namespace, r.Selector, strings.Join(r.Services, ","),
	}, " ")), " ")
	return r.polled(name, func(ctx context.Context) (targets []Target, err error) {
		for range r.bases {
			targets, err = fetch(ctx, r.bases[r.current])
			if isUsable(err) {
				break
			}
			r.current = (r.current + 1) % len(r.bases)
			if ctx.Err() != nil {
				break
			}
		}
		return targets, err
	})
}

// perService is provider for an API that is asked about one service at a time.
func (r *registry) perService(fetch func(ctx context.Context, base *url.URL, service string) ([]Entry, error)) (Provider, error) {
	if len(r.Services) == 0 {
		return Provider{}, errors.New("services: name at least one")
	}
	return r.provider(func(ctx context.Context, base *url.URL) ([]Target, error) {
		return r.eachService(func(service string) ([]Entry, error) { return fetch(ctx, base, service) })
	}), nil
}

func (c *Config) eachService(fetch func(service string) ([]Entry, error)) ([]Target, error) {
	var all []Entry
	for _, service := range c.Services {
		found, err := fetch(service)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return c.targets(all)
}

// statusError has no body or URL, since either may hold a token.
type statusError int

func (e statusError) Error() string {
	message := fmt.Sprintf("answered %d %s", int(e), http.StatusText(int(e)))
	if e == http.StatusUnauthorized || e == http.StatusForbidden {
		message += "; check the provider's auth"
	}
	return message
}

// endpoint returns an address under a base URL, without the parameters that are empty.
func endpoint(base *url.URL, path string, query url.Values) *url.URL {
	address, all := base.JoinPath(path), base.Query()
	for key, values := range query {
		if values[0] != "" {
			all[key] = values
		}
	}
	address.RawQuery = all.Encode()
	return address
}

// fetch gets an address, or posts a form to it.
func (r *registry) fetch(ctx context.Context, address *url.URL, form url.Values) ([]byte, error) {
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, address.String(), strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	if form != nil {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	response, err := r.Client.Do(request)
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return nil, wrapper.Err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, statusError(response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, r.MaxBytes+1))
	if int64(len(body)) > r.MaxBytes {
		return nil, fmt.Errorf("refused: its reply is too large (limits.registryBytes is %d)", r.MaxBytes)
	}
	return body, err
}

func (r *registry) getJSON(ctx context.Context, address *url.URL, into any) error {
	body, err := r.fetch(ctx, address, nil)
	if err == nil && json.Unmarshal(body, into) != nil {
		return r.unexpected()
	}
	return err
}

func (r *registry) unexpected() error {
	return fmt.Errorf("its reply is not what a provider of type %s expects; check the URL", r.Type)
}
