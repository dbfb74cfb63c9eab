package breaker

import (
	"errors"
	"fmt"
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

// A layer is options from one place. Within it the last one for a setting stands.
// Layers are replaced, never changed, so they can be read without a lock.
type layer []Option

func (l layer) validate(allowed setting.Owner) error {
	var all error
	for _, o := range l {
		if setting.Table[o.id()].Owner&allowed == 0 {
			all = errors.Join(all, fmt.Errorf("invalid option %s: it has no meaning here", o))
		}
		all = errors.Join(all, o.Err())
	}
	return all
}

func (l layer) get(id setting.ID) (Option, bool) {
	for _, o := range slices.Backward(l) {
		if o.sets(id) {
			return o, true
		}
	}
	return Option{}, false
}

// with returns the layer with some options laid over it, holding each setting once.
func (l layer) with(options layer) layer {
	merged := slices.Clone(l)
	for _, o := range options {
		merged = append(slices.DeleteFunc(merged, func(old Option) bool { return old.id() == o.id() }), o)
	}
	return merged
}

// without returns the layer less the settings that some options set.
func (l layer) without(options layer) layer {
	return slices.DeleteFunc(slices.Clone(l), func(old Option) bool {
		_, set := options.get(old.id())
		return set
	})
}

// forPool returns the options that a command passes on to its pool.
func (l layer) forPool() (passed layer) {
	for _, o := range l {
		if setting.Table[o.id()].Owner == setting.OfPool || o.id() == setting.MaxConcurrent {
			passed = append(passed, o)
		}
	}
	return passed
}

// member is a command, pool or collapser, as far as its settings go.
type member struct {
	name                 string
	declared, configured layer
	kind                 setting.Owner
	warned               bool
}

// declare takes the options for settings that have none yet, and reports whether there were
// any. It needs the registry's lock.
func (m *member) declare(r *Registry, options layer) bool {
	earlier := m.declared
	for _, o := range options {
		if first, ok := earlier.get(o.id()); !ok {
			m.declared = m.declared.with(layer{o})
		} else if first.value().Format() != o.value().Format() && !m.warned {
			m.warned = true
			r.log().Warn("breaker: option has no effect, because another value came first",
				"name", m.name, "option", o.String(), "first", first.String())
		}
	}
	return len(m.declared) > len(earlier)
}

// choices is, for each setting, the value of the strongest layer that has one.
type choices [setting.Count]choice

type choice struct {
	value  setting.Value
	layer  Layer
	source string
}

// choose lays a member's layers over each other. It needs the registry's lock.
func (r *Registry) choose(m *member, ch *choices) {
	for id := range setting.Count {
		ch[id] = choice{value: setting.Default(id)}
	}
	ch.take(r.defaults, RegistryDefault, "")
	for _, file := range r.files {
		ch.take(file.section(m.kind).Default, FileDefault, file.Source)
	}
	ch.take(m.declared, Code, "")
	for _, file := range r.files {
		ch.take(file.section(m.kind).Named[m.name], File, file.Source)
	}
	ch.take(m.configured, Configured, "")
}

// valuesOf returns the values in force for a pool or a collapser. It needs the registry's lock.
func (r *Registry) valuesOf(m *member) *values {
	var ch choices
	r.choose(m, &ch)
	return r.share(ch.values())
}

func (ch *choices) take(options layer, from Layer, source string) {
	for _, o := range options {
		ch[o.id()] = choice{o.value(), from, source}
		if o.id() == setting.MaxConcurrent {
			for _, id := range concurrencyLimits {
				ch[id] = choice{setting.OfNumber(id, o.value().Number()), from, source}
			}
		}
	}
}

// setBuiltIn gives a value to a setting that no layer has given one.
func (ch *choices) setBuiltIn(value setting.Value) {
	if ch[value.ID()].layer == BuiltIn {
		ch[value.ID()].value = value
	}
}

func (ch *choices) on(id setting.ID) bool     { return ch[id].value.Number() != 0 }
func (ch *choices) text(id setting.ID) string { return ch[id].value.Text() }

// list describes the settings that are wanted, by name.
func (ch *choices) list(wanted func(setting.Owner) bool) (list []Setting) {
	for id := range setting.Count {
		if row := &setting.Table[id]; id != setting.None && id != setting.MaxConcurrent && wanted(row.Owner) {
			list = append(list, Setting{row.Name, ch[id].value.Format(), ch[id].layer, ch[id].source})
		}
	}
	slices.SortFunc(list, func(a, b Setting) int { return strings.Compare(a.Name, b.Name) })
	return list
}
