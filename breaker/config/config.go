// Package config applies Hystrix's settings files to a registry:
//
//	warnings, err := config.Load(reg, "application.yml")
//
// It reads the hystrix.* keys of a YAML or .properties file and ignores the rest, so a Spring
// application's file can be used as it is. A file is applied whole or not at all. [Watch] also
// reloads it when it changes. docs/settings.md lists the keys.
package config

import (
	"context"
	"sync"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/internal/propfile"
	"github.com/fusebox/fusebox/internal/textfile"
)

// Option changes how a file is read.
type Option func(*loader)

// Profiles chooses the Spring profiles whose documents apply. By default they come from
// SPRING_PROFILES_ACTIVE, or else from spring.profiles.active in the file.
func Profiles(names ...string) Option { return func(l *loader) { l.profiles = names } }

// MaxSize sets the size of the largest file that is read. The default is 16 MB.
func MaxSize(bytes int64) Option { return func(l *loader) { l.maxSize = bytes } }

type loader struct {
	registry *breaker.Registry
	path     string
	profiles []string
	maxSize  int64
}

// Load applies a file. Loading it again replaces what it set before, and another file is laid
// over it. The warnings name the keys that are unknown or have no effect. With an error,
// nothing has changed.
func Load(reg *breaker.Registry, path string, options ...Option) (warnings []string, err error) {
	_, _, warnings, err = load(reg, path, options)
	return warnings, err
}

// Watch is [Load], and then loads the file again whenever it changes, until stop is called.
// Each reload calls report, which may be nil. A file that is bad, missing or half-written
// leaves the settings as they are. If the first load fails, nothing is watched.
func Watch(
	reg *breaker.Registry, path string, report func(warnings []string, err error), options ...Option,
) (stop func(), warnings []string, err error) {
	l, watcher, warnings, err := load(reg, path, options)
	if err != nil {
		return func() {}, warnings, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		watcher.Run(ctx, func(text string, err error) {
			var warnings []string
			if err == nil {
				warnings, err = l.apply(text)
			}
			if report != nil {
				report(warnings, err)
			}
		})
	})
	return func() {
		cancel()
		running.Wait()
	}, warnings, nil
}

func load(reg *breaker.Registry, path string, options []Option) (*loader, *textfile.Watcher, []string, error) {
	l := &loader{registry: reg, path: path, maxSize: textfile.DefaultLimit}
	for _, option := range options {
		option(l)
	}
	watcher, text, err := textfile.Open(path, l.maxSize)
	if err != nil {
		return nil, nil, nil, err
	}
	warnings, err := l.apply(text)
	return l, watcher, warnings, err
}

func (l *loader) apply(text string) ([]string, error) {
	file, err := propfile.Parse(l.path, text, l.profiles)
	if err != nil {
		return nil, err
	}
	properties, warnings, err := translate(l.path, file)
	if err != nil {
		return warnings, err
	}
	return warnings, l.registry.SetProperties(properties)
}
