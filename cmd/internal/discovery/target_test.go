package discovery_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/cmd/internal/discovery"
	"github.com/fusebox/fusebox/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// describe returns targets as they would be written on the command line.
func describe(targets ...discovery.Target) []string {
	texts := []string{}
	for _, target := range targets {
		texts = append(texts, target.Cluster+"="+target.ID())
	}
	return texts
}

func TestParseTarget(t *testing.T) {
	for text, want := range map[string]string{
		"localhost:8080":                        "default=http://localhost:8080/hystrix.stream",
		"shop=Host:8080":                        "shop=http://host:8080/hystrix.stream",
		"[::1]:8080":                            "default=http://[::1]:8080/hystrix.stream",
		"host:8080/actuator/hystrix.stream":     "default=http://host:8080/actuator/hystrix.stream",
		"http://host/turbine.stream?cluster=a":  "default=http://host/turbine.stream?cluster=a",
		"b=https://host/turbine.stream?c=a#top": "b=https://host/turbine.stream?c=a",
		"http://user:secret@host/s":             "default=http://host/s",
		"http-api:80":                           "default=http://http-api:80/hystrix.stream",
	} {
		target, err := discovery.ParseTarget(text)
		require.NoError(t, err, text)
		assert.Equal(t, []string{want}, describe(target))
	}
}

func TestMistypedTargetSaysWhatToChange(t *testing.T) {
	for text, want := range map[string]string{
		"localhost":                 "add a port, as in localhost:8080",
		":8080":                     "add a host",
		"host:80a":                  "numeric port",
		"host:99999":                "use a port from 1 to 65535",
		"a:1,b:2":                   "write one host:port",
		"http:/host":                "start the URL with http://",
		"http//host":                "start the URL with http://",
		"htp://host":                "change htp:// to http://",
		"=host:80":                  "put a cluster name before the =",
		"http://user:secret@host:x": `"http://...@host:x"`,
	} {
		_, err := discovery.ParseTarget(text)
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "secret")
	}
}
