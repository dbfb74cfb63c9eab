package breaker

import (
	"errors"
	"fmt"
	"slices"
	"time"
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

func (l layer) validate(allowed owner) error {
	var all error
	for _, o := range l {
		if settingTable[o.setting].owner&allowed == 0 {
			all = errors.Join(all, fmt.Errorf("invalid option %s: it has no meaning here", o))
		}
		all = errors.Join(all, o.Err())
	}
	return all
}

func (l layer) get(s setting) (Option, bool) {
	for _, o := range slices.Backward(l) {
		if o.sets(s) {
			return o, true
		}
	}
	return Option{}, false
}

// with returns the layer with some options laid over it, holding each setting once.
func (l layer) with(options layer) layer {
	merged := slices.Clone(l)
	for _, o := range options {
		merged = append(slices.DeleteFunc(merged, func(old Option) bool { return old.setting == o.setting }), o)
	}
	return merged
}

// forPool returns the options that a command passes on to its pool.
func (l layer) forPool() (passed layer) {
	for _, o := range l {
		if settingTable[o.setting].owner == ofPool || o.setting == maxConcurrent {
			passed = append(passed, o)
		}
	}
	return passed
}

// member is a command, pool or collapser, as far as its settings go.
type member struct {
	name                 string
	declared, configured layer
	kind                 owner
	warned               bool
}

// declare takes the options for settings that have none yet, and reports whether there were
// any. It needs the registry's lock.
func (m *member) declare(r *Registry, options layer) bool {
	earlier := m.declared
	for _, o := range options {
		if first, ok := earlier.get(o.setting); !ok {
			m.declared = m.declared.with(layer{o})
		} else if (first.number != o.number || first.text != o.text) && !m.warned {
			m.warned = true
			r.log().Warn("breaker: option has no effect, because another value came first",
				"name", m.name, "option", o.String(), "first", first.String())
		}
	}
	return len(m.declared) > len(earlier)
}

// layers is ordered strongest first.
type layers []placedLayer

type placedLayer struct {
	options layer
	place   Layer
	source  string
}

// layersOf needs the registry's lock.
func (r *Registry) layersOf(m *member) layers {
	ls := append(make(layers, 0, 3+2*len(r.files)), placedLayer{m.configured, Configured, ""})
	for _, file := range slices.Backward(r.files) {
		ls = append(ls, placedLayer{file.section(m.kind).Named[m.name], File, file.Source})
	}
	ls = append(ls, placedLayer{m.declared, Code, ""})
	for _, file := range slices.Backward(r.files) {
		ls = append(ls, placedLayer{file.section(m.kind).Default, FileDefault, file.Source})
	}
	return append(ls, placedLayer{r.defaults, RegistryDefault, ""})
}

func (ls layers) find(s setting) (Option, placedLayer) {
	for _, l := range ls {
		if o, ok := l.options.get(s); ok {
			return o, l
		}
	}
	return Option{setting: s, number: settingTable[s].builtIn}, placedLayer{}
}

func (ls layers) get(s setting) Option {
	o, _ := ls.find(s)
	return o
}

func (ls layers) count(s setting) int64            { return ls.get(s).number }
func (ls layers) flag(s setting) bool              { return ls.get(s).number != 0 }
func (ls layers) duration(s setting) time.Duration { return min(time.Duration(ls.count(s)), never) }

// list describes the settings that are wanted. texts stands in for names that no layer gives.
func (ls layers) list(wanted func(owner) bool, texts map[setting]string) (list []Setting) {
	for s := noSetting + 1; s < numSettings; s++ {
		if s == maxConcurrent || !wanted(settingTable[s].owner) {
			continue
		}
		o, from := ls.find(s)
		if from.place == BuiltIn {
			o.text = texts[s]
		}
		list = append(list, Setting{settingTable[s].name, o.format(o.number), from.place, from.source})
	}
	return list
}
