package propfile_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/propfile"
)

type limits struct {
	Clients int `yaml:"clients"`
}

type settings struct {
	Limits   limits             `yaml:",inline"`
	Stale    time.Duration      `yaml:"stale"`
	Open     bool               `yaml:"open"`
	Names    []string           `yaml:"names"`
	Clusters map[string]*limits `yaml:"clusters"`
	Hidden   string             `yaml:"-"`
}

func TestMistakeIsNamedByItsLineAndNeverByItsValue(t *testing.T) {
	for text, want := range map[string]string{
		"\nnames: [*hunter2]":                     "line 2: a value that starts with * is an alias, and there is no such anchor; put quotes around it",
		"{clients:hunter2}":                       "line 1: found a key without a value; put a space after each colon, and quotes around a value with a comma",
		"client: 1":                               "line 1: field client is not a setting here",
		"-: hunter2\nhidden: hunter2":             "line 1: field - is not a setting here; line 2: field hidden is not a setting here",
		"\nclients: hunter2":                      "line 2: found text in place of a whole number",
		"clients: \"hunter2` x\"":                 "line 1: found text in place of a whole number",
		"clients: !!int hunter2":                  "line 1: found a value with a tag in place of a whole number",
		"<<:":                                     "line 1: found nothing in place of a mapping to merge",
		"stale: 10":                               "line 1: found a number in place of a duration such as 10s or 48h",
		"open: [hunter2]":                         "line 1: found a list in place of true or false",
		"names: hunter2":                          "line 1: found text in place of a list",
		"names: [{a: hunter2}]":                   "line 1: found a mapping in place of text",
		"clusters: {a: hunter2}":                  "line 1: found text in place of a mapping",
		"clusters: {[hunter2]: {}}":               "line 1: found a list in place of a key",
		"clients: 1\nclients: 2":                  `line 2: key "clients" is already on line 1`,
		"clusters: {a: {<<: [{stale: hunter2}]}}": "line 1: field stale is not a setting here",
		"clients: 1\n---\nclients: 2":             "has several documents; remove the --- between them",
	} {
		assert.EqualError(t, propfile.DecodeYAML(text, new(settings)), want, text)
	}
}

func TestAliasesMergesAndEmptyValuesAreTaken(t *testing.T) {
	var got settings
	require.NoError(t, propfile.DecodeYAML("clients: &n 3\nstale: 5s\nopen: yes\nnames:\nclusters: {a: &a {clients: *n}, b: {<<: *a}, c: {<<: [*a], clients: 4}, d: }", &got))
	assert.Equal(t, settings{Limits: limits{3}, Stale: 5 * time.Second, Open: true, Clusters: map[string]*limits{"a": {3}, "b": {3}, "c": {4}, "d": nil}}, got)
}

func TestCharacterThatYAMLForbidsGetsAdvice(t *testing.T) {
	for text, advised := range map[string]bool{"a:\n\tb: 1": true, "größe: @project.version@": true, "a: `b`": true, "a: %b": true, "a: [b": false} {
		err := propfile.DecodeYAML(text, new(settings))
		require.Error(t, err)
		assert.Equal(t, advised, strings.Contains(err.Error(), "indent with spaces"), text)
	}
}
