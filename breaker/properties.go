package breaker

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fusebox/fusebox/internal/setting"
)

// Properties is a set of options from outside the code, usually from one file. Package
// breaker/config reads them from Hystrix's files.
type Properties struct {
	// Source identifies the set, for instance by its file's path.
	Source                      string
	Commands, Pools, Collapsers Section
}

// Section is the part of [Properties] for commands, for pools or for collapsers.
type Section struct {
	// Default applies to all of them, and is weaker than options in code.
	Default []Option
	// Named applies to one, and is stronger than options in code.
	Named map[string][]Option
}

func (p *Properties) section(kind setting.Owner) *Section {
	switch kind {
	case setting.OfPool:
		return &p.Pools
	case setting.OfCollapser:
		return &p.Collapsers
	default:
		return &p.Commands
	}
}

// useValidNames escapes invalid UTF-8 in the names, as [Registry.Command] does, so that they match.
func (s *Section) useValidNames() {
	named := make(map[string][]Option, len(s.Named))
	for name, options := range s.Named {
		named[setting.ValidName(name)] = options
	}
	s.Named = named
}

func (p *Properties) validate() (all error) {
	for _, kind := range []setting.Owner{setting.OfCommand, setting.OfPool, setting.OfCollapser} {
		section := p.section(kind)
		all = errors.Join(all, optionList(section.Default).validate(kind))
		for name, options := range section.Named {
			if err := errors.Join(validateName(name), optionList(options).validate(kind)); err != nil {
				all = errors.Join(all, fmt.Errorf("%q: %w", name, err))
			}
		}
	}
	return all
}

// SetProperties applies a set of properties, in place of any earlier set with the same Source. A set
// with a new Source is stronger than the earlier ones. The commands that it names appear in
// snapshots at once. Calls in flight keep the settings that they started with. If any option is
// invalid, nothing changes. The registry keeps the properties, so do not change them afterwards.
func (r *Registry) SetProperties(p Properties) error {
	for _, section := range []*Section{&p.Commands, &p.Pools, &p.Collapsers} {
		section.useValidNames()
	}
	if err := errors.Join(r.defaultsErr, p.validate()); err != nil {
		return fmt.Errorf("breaker: %s: %w", p.Source, err)
	}
	r.mu.Lock()
	i := slices.IndexFunc(r.properties, func(old *Properties) bool { return old.Source == p.Source })
	if i >= 0 {
		r.properties[i] = &p
	} else {
		r.properties = append(r.properties, &p)
	}
	r.commands = slices.DeleteFunc(r.commands, r.removeIfUnused)
	for _, c := range r.commands {
		c.applySettings()
	}
	for name := range p.Commands.Named {
		if _, known := r.byName.Load(name); !known {
			r.addCommand(name, nil)
		}
	}
	for _, pool := range r.pools {
		pool.applySettings(r)
	}
	for _, c := range r.collapsers {
		c.applySettings()
	}
	r.unlockAndLog()
	for _, c := range r.Commands() {
		c.runHooks()
	}
	return nil
}

// removeIfUnused removes a command that the code never asked for and that no file names any more,
// such as a typo that has been corrected. The caller holds r.mu.
func (r *Registry) removeIfUnused(c *Command) bool {
	named := func(p *Properties) bool {
		_, ok := p.Commands.Named[c.name]
		return ok
	}
	if c.requestedByCode.Load() || slices.ContainsFunc(r.properties, named) {
		return false
	}
	r.byName.Delete(c.name)
	return true
}
