package discovery

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// newDNS looks up SRV records for a name that starts with an underscore, and addresses for any other.
func newDNS(c *Config) (Provider, error) {
	if len(c.Services) == 0 {
		return Provider{}, errors.New("services: name at least one")
	}
	for _, name := range c.Services {
		if _, _, err := net.SplitHostPort(name); err != nil && c.Port == 0 && !strings.HasPrefix(name, "_") {
			return Provider{}, fmt.Errorf("%s: add a port, as in %[1]s:8080, or name an SRV record such as _http._tcp.%[1]s", name)
		}
	}
	return c.polled("dns "+strings.Join(c.Services, ","), func(ctx context.Context) ([]Target, error) {
		return c.eachService(func(name string) ([]Entry, error) {
			if strings.HasPrefix(name, "_") {
				return lookUpSRV(ctx, c.Resolver, name)
			}
			return lookUpAddresses(ctx, c.Resolver, name)
		})
	}), nil
}

func lookUpSRV(ctx context.Context, resolver *net.Resolver, name string) (found []Entry, err error) {
	_, records, err := resolver.LookupSRV(ctx, "", "", name)
	for _, record := range records {
		found = append(found, Entry{Host: strings.TrimSuffix(record.Target, "."), Port: strconv.Itoa(int(record.Port))})
	}
	return found, err
}

func lookUpAddresses(ctx context.Context, resolver *net.Resolver, name string) (found []Entry, err error) {
	host, port, err := net.SplitHostPort(name)
	if err != nil {
		host = name
	}
	addresses, err := resolver.LookupNetIP(ctx, "ip", host)
	// A host with both kinds of address would count twice, so IPv6 serves only where there is no IPv4.
	byFamily := map[bool][]Entry{}
	for _, address := range addresses {
		address = address.Unmap()
		byFamily[address.Is4()] = append(byFamily[address.Is4()], Entry{Host: address.String(), Port: port})
	}
	if len(byFamily[true]) > 0 {
		return byFamily[true], err
	}
	return byFamily[false], err
}
