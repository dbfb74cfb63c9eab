package stream_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestServicesCompileInNoServerLibrary(t *testing.T) {
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".", "../breaker").Output()
	require.NoError(t, err)
	assert.Subset(t, []string{
		"github.com/fusebox/fusebox", "github.com/HdrHistogram/hdrhistogram-go",
		"github.com/go-faster/jx", "github.com/go-faster/errors", "github.com/segmentio/asm", "golang.org/x/sys", "golang.org/x/time",
	}, slices.Compact(strings.Fields(string(listed))))
}
