// Package settings reads the file given to --config: Fusebox's own YAML, or an existing Netflix or
// Spring Turbine's, which is translated into the same structure. docs/turbine.md describes both.
package settings

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/discovery"
	"github.com/fusebox/fusebox/internal/access"
	"github.com/fusebox/fusebox/internal/credentials"
	"github.com/fusebox/fusebox/internal/history"
	"github.com/fusebox/fusebox/internal/propfile"
	"github.com/fusebox/fusebox/internal/textfile"
	"github.com/fusebox/fusebox/stream"
)

// Settings is all that a program can be told.
type Settings struct {
	Listen    string             `yaml:"listen"`
	Clusters  map[string]Cluster `yaml:"clusters"`
	Providers []Provider         `yaml:"providers"`
	// Auth is for the targets and turbines that have none of their own.
	Auth       credentials.Auth `yaml:"auth"`
	Intervals  Intervals        `yaml:"intervals"`
	Limits     Limits           `yaml:"limits"`
	Access     access.Config    `yaml:"access"`
	AcceptPush bool             `yaml:"acceptPush"`
	NATS       NATS             `yaml:"nats"`
	History    history.Config   `yaml:"history"`

	// Placement completes the hosts in a --targets file, as an old Turbine's URL suffix does.
	Placement discovery.Placement `yaml:"-"`
	// Warnings names what an old Turbine's file asks for and does not get.
	Warnings []string `yaml:"-"`
}

// Cluster is a fixed list of targets.
type Cluster struct {
	Targets           []Target `yaml:"targets"`
	discovery.Address `yaml:",inline"`
	Auth              *credentials.Auth `yaml:"auth"`
}

// Target is written as its address alone, or as a mapping when it has credentials of its own.
type Target struct {
	URL  string            `yaml:"url"`
	Auth *credentials.Auth `yaml:"auth"`
}

// UnmarshalYAML takes both forms.
func (t *Target) UnmarshalYAML(decode func(any) error) error {
	if decode(&t.URL) == nil {
		return nil
	}
	type mapping Target
	return decode((*mapping)(t))
}

// Provider is a registry or a file of targets.
type Provider struct {
	discovery.Config `yaml:",inline"`
	// Auth is for the registry, and TargetAuth for the instances that it lists.
	Auth       *credentials.Auth `yaml:"auth"`
	TargetAuth *credentials.Auth `yaml:"targetAuth"`
}

// Intervals is how often things happen.
type Intervals struct {
	Stream    time.Duration `yaml:"stream"`
	Discovery time.Duration `yaml:"discovery"`
	Stale     time.Duration `yaml:"stale"`
}

// Limits is what sources, files and clients may bring.
type Limits struct {
	stream.Limits  `yaml:",inline"`
	Instances      int           `yaml:"instances"`
	RegistryBytes  int64         `yaml:"registryBytes"`
	Clients        int           `yaml:"clients"`
	WebSocketBytes int64         `yaml:"webSocketBytes"`
	HistoryRange   time.Duration `yaml:"historyRange"`
}

// NATS is how turbines share a fleet.
type NATS struct {
	URL   string `yaml:"url"`
	Fleet string `yaml:"fleet"`
	// CredentialsFile is a .creds file, with a JWT and a seed.
	CredentialsFile string           `yaml:"credentialsFile"`
	Auth            credentials.Auth `yaml:"auth"`
}

// Default returns the settings of a program that has no file.
func Default() *Settings {
	return &Settings{
		Intervals: Intervals{stream.DefaultInterval, discovery.DefaultInterval, aggregate.DefaultStaleAfter},
		Limits: Limits{
			Limits: *stream.DefaultLimits(), Instances: aggregate.DefaultMaxInstances, RegistryBytes: 64 << 20,
			Clients: 2000, WebSocketBytes: 1 << 10, HistoryRange: 400 * 24 * time.Hour,
		},
		NATS:    NATS{Fleet: "fusebox"},
		History: history.DefaultConfig(),
	}
}

// Load reads a file of at most maxBytes.
func Load(path string, maxBytes int64) (*Settings, error) {
	text, err := textfile.Read(path, maxBytes)
	if err != nil {
		return nil, err
	}
	s := Default()
	file, err := propfile.Parse(path, text, nil)
	if err != nil {
		return nil, err
	}
	if isOldTurbines(path, file) {
		err = s.translate(file)
	} else {
		err = propfile.DecodeYAML(text, s)
	}
	if err == nil {
		err = s.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	resolvePaths(reflect.ValueOf(s), filepath.Dir(path))
	return s, nil
}

var fleetName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func (s *Settings) validate() error {
	if !fleetName.MatchString(s.NATS.Fleet) {
		return errors.New("nats.fleet: expected letters, digits, - and _")
	}
	if s.Intervals.Stream < 10*time.Millisecond || s.Intervals.Stream >= aggregate.DefaultStaleAfter {
		return errors.New("intervals.stream: expected at least 10ms, and under 10s or readers take the stream for stale")
	}
	for section, numbers := range map[string]any{"intervals": &s.Intervals, "limits": &s.Limits, "history": &s.History} {
		values := reflect.ValueOf(numbers).Elem()
		for _, field := range reflect.VisibleFields(values.Type()) {
			if v := values.FieldByIndex(field.Index); field.IsExported() && v.CanInt() && v.Int() <= 0 {
				return fmt.Errorf("%s.%s: must be above 0", section, field.Tag.Get("yaml"))
			}
		}
	}
	return nil
}

// resolvePaths makes every field whose name ends in File or Dir relative to the settings file.
func resolvePaths(v reflect.Value, folder string) {
	switch v.Kind() {
	case reflect.Pointer:
		resolvePaths(v.Elem(), folder)
	case reflect.Slice:
		for i := range v.Len() {
			resolvePaths(v.Index(i), folder)
		}
	case reflect.Map:
		for _, value := range v.Seq2() {
			resolvePaths(value, folder)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			isPath := strings.HasSuffix(field.Name, "File") || strings.HasSuffix(field.Name, "Dir")
			if isPath && value.String() != "" && !filepath.IsAbs(value.String()) {
				value.SetString(filepath.Join(folder, value.String()))
			} else if field.IsExported() {
				resolvePaths(value, folder)
			}
		}
	default:
	}
}
