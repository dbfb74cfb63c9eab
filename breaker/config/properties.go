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
	// noEffect is the reason why Fusebox ignores the property, or empty if it does not.
	noEffect string
}

const sharedWindowReason = "latency has the same window as the counts: see metrics.rollingStats.timeInMilliseconds"

// knownProperties lists every setting that has a key in files, and then Hystrix's keys that have no
// effect here.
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

// javaOnlyPrefixes matches the keys that configure Hystrix's servlets, its plugins or Spring's
// integration.
var javaOnlyPrefixes = []string{
	"stream.", "config.stream.", "plugin.", "timer.", "dashboard.", "wrappers.", "sharesecuritycontext",
	"metrics.enabled", "metrics.pollinginterval",
}
