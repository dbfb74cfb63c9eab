package config

import "github.com/fusebox/fusebox/internal/setting"

// The kinds of thing that a key can be about, as Hystrix spells them.
const (
	command   = "command"
	pool      = "threadpool"
	collapser = "collapser"
)

var owners = map[string]setting.Owner{command: setting.OfCommand, pool: setting.OfPool, collapser: setting.OfCollapser}

// property is the end of a key: hystrix.<kind>.<name>.<suffix>.
type property struct {
	kind, suffix string
	id           setting.ID
	// noEffect says why a property has no effect, if it has none.
	noEffect string
}

const sharedWindowReason = "latency has the same window as the counts: see metrics.rollingStats.timeInMilliseconds"

// knownProperties is the keys of the table of settings, and then those of Hystrix that have no effect.
var knownProperties = func() (all []property) {
	for _, kind := range []string{command, pool, collapser} {
		for id := range setting.Count {
			row := &setting.Table[id]
			if row.Key != "" && row.Owner&owners[kind] != 0 {
				all = append(all, property{kind: kind, suffix: row.Key, id: id})
			}
		}
	}
	inert := func(kind, suffix, why string) { all = append(all, property{kind: kind, suffix: suffix, noEffect: why}) }
	inert(command, "metrics.healthSnapshot.intervalInMilliseconds", "the circuit is judged as each call ends")
	inert(pool, "keepAliveTimeMinutes", "a pool keeps no idle workers")
	for _, kind := range []string{command, collapser} {
		inert(kind, "metrics.rollingPercentile.enabled", "percentiles are always kept")
		inert(kind, "metrics.rollingPercentile.timeInMilliseconds", sharedWindowReason)
		inert(kind, "metrics.rollingPercentile.numBuckets", sharedWindowReason)
		inert(kind, "metrics.rollingPercentile.bucketSize", "every call's latency is kept")
	}
	return all
}()

// javaOnlyPrefixes is the starts of keys that configure Hystrix's servlets, plugins or Spring's integration.
var javaOnlyPrefixes = []string{
	"stream.", "config.stream.", "plugin.", "timer.", "dashboard.", "wrappers.", "sharesecuritycontext",
	"metrics.enabled", "metrics.pollinginterval",
}
