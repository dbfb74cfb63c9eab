package breaker

import "context"

// Client protects every method of an API, usually an interface, and has one fallback implementation
// for all of them. It corresponds to a Feign client with a fallback factory.
type Client[API any] struct {
	registry    *Registry
	name        string
	options     []Option
	api         API
	newFallback func(cause error) API
}

// NewClient returns a client whose commands are named "name#method", are in the group name,
// and have the given options. When a call fails or is refused, it is made again on what
// newFallback returns for that cause. newFallback may be nil.
func NewClient[API any](reg *Registry, name string, api API, newFallback func(cause error) API, options ...Option) *Client[API] {
	return &Client[API]{reg, name, WithDefaults(options, Group(name)), api, newFallback}
}

// Call runs one method of a client's API as its own command.
func Call[API, T any](ctx context.Context, client *Client[API], method string, invoke func(context.Context, API) (T, error)) (T, error) {
	var fallback func(context.Context, error) (T, error)
	if client.newFallback != nil {
		fallback = func(ctx context.Context, cause error) (T, error) { return invoke(ctx, client.newFallback(cause)) }
	}
	return DoWithFallback(ctx, client.registry.Command(client.name+"#"+method, client.options...),
		func(ctx context.Context) (T, error) { return invoke(ctx, client.api) }, fallback)
}
