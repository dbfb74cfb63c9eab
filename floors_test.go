package fusebox_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/fusebox/fusebox/"

// floors is the table in docs/architecture.md. A package belongs to the first folder that holds it.
var floors = []struct {
	folder string
	floor  int
}{
	{"cmd/turbine", 4}, {"cmd/dashboard", 4}, {"cmd/internal/program", 4}, {"examples", 4},
	{"cmd/internal", 3},
	{"aggregate", 2}, {"breaker", 2}, {"stream", 2}, {"web", 2},
	{"internal/varint", -1}, {"internal", 1},
	{"metrics", 0},
}

func placeOf(t *testing.T, pkg string) (folder string, floor int) {
	for _, f := range floors {
		if strings.HasPrefix(pkg+"/", module+f.folder+"/") {
			return f.folder, f.floor
		}
	}
	require.Failf(t, "a package has no floor", "add %s to the table here and in docs/architecture.md", pkg)
	return "", 0
}

func goList(t *testing.T, args ...string) []string {
	listed, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()
	require.NoError(t, err)
	lines := strings.FieldsFunc(string(listed), func(r rune) bool { return r == '\n' })
	require.NotEmpty(t, lines)
	return lines
}

func TestEachFloorImportsOnlyFromItsOwnFolderAndThoseBelow(t *testing.T) {
	for _, line := range goList(t, "-f", `{{if .GoFiles}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, "./...") {
		packages := strings.Fields(line)
		folder, floor := placeOf(t, packages[0])
		for _, imported := range packages[1:] {
			if !strings.HasPrefix(imported, module) {
				continue
			}
			importedFolder, importedFloor := placeOf(t, imported)
			isWiring := floor == 4 && importedFolder == "cmd/internal/program"
			assert.True(t, importedFloor < floor || importedFolder == folder || isWiring, "%s imports %s", packages[0], imported)
		}
	}
}

func TestMetricsAndAggregateHaveNoNetworkFilesOrSharding(t *testing.T) {
	assert.NotContains(t, goList(t, "-deps", "./aggregate", "./metrics"), "net")
	for _, imported := range goList(t, "-f", `{{join .Imports "\n"}}`, "./aggregate", "./metrics") {
		assert.NotContains(t, []string{"os", "io/fs", module + "internal/slots"}, imported)
	}
}

func TestServicesCompileInNoServerLibrary(t *testing.T) {
	assert.Subset(t, []string{
		"github.com/fusebox/fusebox", "github.com/HdrHistogram/hdrhistogram-go",
		"github.com/go-faster/jx", "github.com/go-faster/errors", "github.com/segmentio/asm", "golang.org/x/sys", "golang.org/x/time",
	}, goList(t, "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", "./stream", "./breaker"))
}

func TestInternalHoldsNothingThatOnlyTheProgramsNeed(t *testing.T) {
	needed := goList(t, "-deps", "./breaker/...", "./stream/...", "./examples/...", "./internal/testkit")
	for _, pkg := range goList(t, "./internal/...") {
		assert.Contains(t, needed, pkg, "move it to cmd/internal")
	}
}
