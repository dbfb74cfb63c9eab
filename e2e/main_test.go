// Package e2e tests the built programs as their users meet them: from a shell and in a browser.
package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/launch"
	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/stream"
)

var binFolder string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	if binFolder, err = os.MkdirTemp("", "fusebox-e2e"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(binFolder) }()
	build := exec.Command("go", "build", "-C", testkit.Root(), "-race", "-o", binFolder, "./cmd/...", "./examples/...")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	// The programs write nothing into the checkout, and a race in one of them fails its test.
	if err := os.Chdir(binFolder); err != nil {
		return err
	}
	if err := os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0"); err != nil {
		return err
	}
	m.Run()
	return nil
}

func bin(name string) string { return filepath.Join(binFolder, name) }

func start(t *testing.T, name string, args ...string) *launch.Server {
	t.Helper()
	return startAt(t, launch.AnyPort, name, args...)
}

// startAt runs a program, which must stop cleanly on SIGTERM when the test ends.
func startAt(t *testing.T, address, name string, args ...string) *launch.Server {
	t.Helper()
	var log testkit.Output
	server, err := launch.Start(t.Context(), bin(name), address, &log, args...)
	require.NoError(t, err, log.String())
	t.Cleanup(func() {
		assert.NoError(t, server.Stop())
		if t.Failed() {
			t.Logf("%s logged:\n%s", name, log.String())
		}
	})
	return server
}

func serve(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		_ = server.Config.Close()
		server.Close()
	})
	return server
}

func serveStream(t *testing.T, source stream.Source) string {
	return serve(t, stream.Handler(source)).URL
}

func getJSON(t require.TestingT, url string, into any) {
	response, err := http.Get(url)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	require.Equal(t, http.StatusOK, response.StatusCode)
	require.NoError(t, json.NewDecoder(response.Body).Decode(into))
}

// npmFile returns the path of a file that "npm ci" installs.
func npmFile(t *testing.T, name string) string {
	path := testkit.Root("node_modules", name)
	if _, err := os.Stat(path); err != nil {
		testkit.Missing(t, `run "make node_modules" for `+name)
	}
	return path
}
