package setting_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/metrics"
)

func TestEveryRowIsWholeAndInTheDocs(t *testing.T) {
	settingsPage := testkit.Read(t, "docs/settings.md")
	formatsPage := testkit.Read(t, "docs/formats.md")
	seen := map[string]bool{}
	for id := setting.None + 1; id < setting.Count; id++ {
		row := &setting.Table[id]
		assert.NotZero(t, row.Owner, id)
		assert.Contains(t, settingsPage, row.Name+"`")
		for _, name := range []string{"name " + row.Name, "key " + row.Key, "wire " + row.Wire} {
			assert.True(t, !seen[name] || name == "key " || name == "wire ", name)
			seen[name] = true
		}
		// These have no value of their own until a layer gives one.
		if row.Type != setting.Name && id != setting.MaxConcurrent {
			assert.NoError(t, setting.Default(id).Err())
		}
		assert.Equal(t, id < metrics.MaxSettings, row.Wire != "", "%s: the settings on the wire come first, and fill a series's room", row.Name)
		if row.Wire != "" {
			assert.Contains(t, formatsPage, "`"+row.Wire+"`")
		}
	}
}
