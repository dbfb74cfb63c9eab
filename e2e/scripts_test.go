package e2e

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/testkit"
)

func TestPagesCalculationsInNode(t *testing.T) {
	node := exec.CommandContext(t.Context(), testkit.Program(t, "node"), "--test", "--test-reporter=tap")
	node.Dir = testkit.Root("web")
	output, err := node.CombinedOutput()
	require.NoError(t, err, string(output))
	assert.Regexp(t, `# pass [1-9]`, string(output))
}
