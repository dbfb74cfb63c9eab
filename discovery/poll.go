package discovery

import (
	"context"
	"time"
)

const (
	pollInterval = 5 * time.Second
	// retryInterval is short because a provider that fails at start-up leaves nothing to show.
	retryInterval = 500 * time.Millisecond
	fetchLimit    = 5 * time.Second
)

// Provider is somewhere to ask for targets.
type Provider interface {
	// Name tells people which provider this is. It holds no secrets.
	Name() string
	// Targets returns the whole current list.
	Targets(ctx context.Context) ([]Target, error)
}

// Poll asks a provider now and then every few seconds, and reports each answer, until ctx ends.
func Poll(ctx context.Context, provider Provider, report func([]Target, error)) {
	retry := retryInterval
	for {
		limited, cancel := context.WithTimeout(ctx, fetchLimit)
		targets, err := provider.Targets(limited)
		cancel()
		if ctx.Err() != nil {
			return
		}
		report(targets, err)
		wait := pollInterval
		if err == nil {
			retry = retryInterval
		} else {
			wait, retry = retry, min(2*retry, pollInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}
