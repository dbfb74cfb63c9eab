package breaker

import (
	"slices"
	"strings"

	"github.com/fusebox/fusebox/internal/setting"
)

// Layer is a place that options come from. Each is stronger than the one before, in
// Hystrix's order.
type Layer uint8

// The layers, from the weakest.
const (
	BuiltIn         Layer = iota
	RegistryDefault       // given to NewRegistry
	FileDefault           // under "default" in a settings file
	Code                  // given to Registry.Command or NewCollapser
	File                  // under its own name in a settings file
	Configured            // given to Command.Configure
)

// String names the layer in words.
func (l Layer) String() string {
	return [...]string{"built-in", "registry default", "file default", "code", "file", "configured"}[l]
}

// Setting is the value in force for one setting, and where it came from.
type Setting struct {
	// Name is that of the setting's option, such as "Timeout", and Value as in Go, such as "300ms".
	Name, Value string
	Layer       Layer
	// Source is the file, for the two layers that have one.
	Source string
}

// configurable is a command, pool or collapser, as far as its settings go.
type configurable struct {
	name                           string
	codeOptions, configuredOptions optionList
	kind                           setting.Owner
	warned                         bool
}

// addCodeOptions takes the options for settings that have none yet, and reports whether there were
// any. It needs the registry's lock.
func (c *configurable) addCodeOptions(r *Registry, options optionList) bool {
	earlier := c.codeOptions
	for _, o := range options {
		first, ok := earlier.get(o.id())
		if !ok {
			c.codeOptions = c.codeOptions.with(optionList{o})
		} else if first.value().Format() != o.value().Format() && !c.warned {
			c.warned = true
			r.log().Warn("breaker: option has no effect, because another value came first",
				"name", c.name, "option", o.String(), "first", first.String())
		}
	}
	return len(c.codeOptions) > len(earlier)
}

// resolvedSettings is, for each setting, the value of the strongest layer that has one.
type resolvedSettings [setting.Count]resolvedSetting

type resolvedSetting struct {
	value  setting.Value
	layer  Layer
	source string
}

// resolve lays a member's layers over each other. It needs the registry's lock.
func (r *Registry) resolve(c *configurable, resolved *resolvedSettings) {
	for id := range setting.Count {
		resolved[id] = resolvedSetting{value: setting.Default(id)}
	}
	resolved.applyLayer(r.defaults, RegistryDefault, "")
	for _, p := range r.properties {
		resolved.applyLayer(p.section(c.kind).Default, FileDefault, p.Source)
	}
	resolved.applyLayer(c.codeOptions, Code, "")
	for _, p := range r.properties {
		resolved.applyLayer(p.section(c.kind).Named[c.name], File, p.Source)
	}
	resolved.applyLayer(c.configuredOptions, Configured, "")
}

// valuesOf returns the values in force for a pool or a collapser. It needs the registry's lock.
func (r *Registry) valuesOf(c *configurable) *settingValues {
	var resolved resolvedSettings
	r.resolve(c, &resolved)
	return r.intern(resolved.values())
}

func (r *resolvedSettings) applyLayer(options optionList, layer Layer, source string) {
	for _, o := range options {
		r[o.id()] = resolvedSetting{o.value(), layer, source}
		if o.id() == setting.MaxConcurrent {
			for _, id := range concurrencyLimits {
				r[id] = resolvedSetting{setting.OfNumber(id, o.value().Number()), layer, source}
			}
		}
	}
}

// setBuiltIn gives a value to a setting that no layer has given one.
func (r *resolvedSettings) setBuiltIn(value setting.Value) {
	if r[value.ID()].layer == BuiltIn {
		r[value.ID()].value = value
	}
}

func (r *resolvedSettings) on(id setting.ID) bool     { return r[id].value.Number() != 0 }
func (r *resolvedSettings) text(id setting.ID) string { return r[id].value.Text() }

// list describes the settings that are wanted, by name.
func (r *resolvedSettings) list(wanted func(setting.Owner) bool) (list []Setting) {
	for id := range setting.Count {
		row := &setting.Table[id]
		if id != setting.None && id != setting.MaxConcurrent && wanted(row.Owner) {
			list = append(list, Setting{row.Name, r[id].value.Format(), r[id].layer, r[id].source})
		}
	}
	slices.SortFunc(list, func(a, b Setting) int { return strings.Compare(a.Name, b.Name) })
	return list
}
