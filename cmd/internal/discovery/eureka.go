package discovery

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Eureka's JSON is its XML put through a converter, so the types here read both.
type eurekaApps struct {
	Application oneOrMany[struct {
		Name     string                    `xml:"name"`
		Instance oneOrMany[eurekaInstance] `xml:"instance"`
	}] `xml:"application"`
}

type eurekaInstance struct {
	HostName   string         `xml:"hostName"`
	Status     string         `xml:"status"`
	ASGName    string         `xml:"asgName"`
	Port       eurekaPort     `xml:"port"`
	SecurePort eurekaPort     `xml:"securePort"`
	Metadata   eurekaMetadata `xml:"metadata"`
}

type eurekaPort struct {
	Number  scalar `json:"$"        xml:",chardata"`
	Enabled scalar `json:"@enabled" xml:"enabled,attr"`
}

// scalar is a value that may or may not be in quotes.
type scalar string

func (s *scalar) UnmarshalJSON(raw []byte) error {
	if json.Unmarshal(raw, (*string)(s)) != nil {
		*s = scalar(raw)
	}
	return nil
}

type oneOrMany[T any] []T

func (list *oneOrMany[T]) UnmarshalJSON(raw []byte) error {
	if raw[0] == '{' {
		*list = make([]T, 1)
		return json.Unmarshal(raw, &(*list)[0])
	}
	return json.Unmarshal(raw, (*[]T)(list))
}

type eurekaMetadata map[string]scalar

func (m *eurekaMetadata) UnmarshalXML(d *xml.Decoder, start xml.StartElement) error {
	var all struct {
		Entries []struct {
			XMLName xml.Name
			Value   scalar `xml:",chardata"`
		} `xml:",any"`
	}
	err := d.DecodeElement(&all, &start)
	*m = eurekaMetadata{}
	for _, entry := range all.Entries {
		(*m)[entry.XMLName.Local] = entry.Value
	}
	return err
}

func newEureka(c *Config) (Provider, error) {
	r, err := c.registry("http://127.0.0.1:8761")
	if err != nil {
		return Provider{}, err
	}
	for _, base := range r.bases {
		base.Path = strings.TrimSuffix(strings.TrimSuffix(base.Path, "/"), "/apps")
		if base.Path == "" {
			base.Path = "/eureka"
		}
	}
	return r.provider(func(ctx context.Context, base *url.URL) ([]Target, error) {
		body, err := r.fetch(ctx, endpoint(base, "apps", nil), nil)
		if err != nil {
			return nil, err
		}
		apps := parseEureka(body)
		if apps == nil {
			return nil, fmt.Errorf("%w, which usually ends in /eureka", r.unexpected())
		}
		return c.targets(apps.instances(c.Services))
	}), nil
}

func parseEureka(body []byte) *eurekaApps {
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")) {
		var root struct {
			XMLName xml.Name `xml:"applications"`
			eurekaApps
		}
		if xml.Unmarshal(body, &root) != nil {
			return nil
		}
		return &root.eurekaApps
	}
	var root struct{ Applications *eurekaApps }
	if json.Unmarshal(body, &root) != nil {
		return nil
	}
	return root.Applications
}

// instances returns those that are up, of the named applications or else of all.
func (apps *eurekaApps) instances(names []string) (found []Entry) {
	for _, app := range apps.Application {
		if len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, app.Name) }) {
			continue
		}
		for _, in := range app.Instance {
			if in.Status != "UP" {
				continue
			}
			port, secure := in.Port, in.SecurePort.Enabled == "true"
			if secure {
				port = in.SecurePort
			}
			labels := map[string]string{"asgName": in.ASGName}
			for key, value := range in.Metadata {
				labels[key] = string(value)
			}
			found = append(found, Entry{
				Service: strings.ToUpper(app.Name), Host: in.HostName, Port: strings.TrimSpace(string(port.Number)), Scheme: schemeFor(secure), Labels: labels,
			})
		}
	}
	return found
}
