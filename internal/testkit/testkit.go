// Package testkit is what the tests of several packages share.
package testkit

import (
	"bytes"
	"flag"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

var update = flag.Bool("update", false, "rewrite golden files")

// Main runs a package's tests, and fails them if a goroutine is left over. Generated inputs
// are the same in every run unless -rapid.seed says otherwise.
func Main(m *testing.M) {
	if seed := flag.Lookup("rapid.seed"); seed != nil {
		_ = seed.Value.Set("1")
		_ = flag.Set("rapid.nofailfile", "true")
	}
	goleak.VerifyTestMain(m)
}

// MainInMemory is Main for tests that simulate history. Every second syncs its journal, and on a disk that
// wait is most of their time. They simulate a crash by copying files, so they need no real disk.
func MainInMemory(m *testing.M) {
	const memoryFolder = "/dev/shm"
	probe, err := os.MkdirTemp(memoryFolder, "")
	if err == nil && os.Remove(probe) == nil {
		_ = os.Setenv("TMPDIR", memoryFolder)
	}
	Main(m)
}

// Root returns a path inside the checkout.
func Root(elements ...string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{here, "..", "..", ".."}, elements...)...)
}

// Read returns a file of the checkout.
func Read(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(Root(name))
	require.NoError(t, err)
	return string(content)
}

// Testdata returns a file under testdata.
func Testdata(t testing.TB, name string) []byte {
	t.Helper()
	return []byte(Read(t, "testdata/"+name))
}

// Streams returns every stream under testdata.
func Streams(t testing.TB) (streams [][]byte) {
	files, _ := filepath.Glob(Root("testdata", "streams", "*.sse"))
	require.NotEmpty(t, files)
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		streams = append(streams, content)
	}
	return streams
}

// CodeBlocks returns the fenced blocks of one language in a page of the docs.
func CodeBlocks(t testing.TB, page, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(Read(t, page), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// Dig returns what is under some keys in decoded JSON or YAML, or nil.
func Dig(value any, keys ...string) any {
	for _, key := range keys {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

// File writes a file in a temporary folder, and returns its path.
func File(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Sample returns one of the captures of other programs. They are other people's data, so
// they are kept beside the checkout and may be absent.
func Sample(t testing.TB, name string) []byte {
	t.Helper()
	folder := Root("..", "shared", "samples")
	if _, err := os.Stat(folder); err != nil {
		t.Skip("no captures of other programs in " + folder)
	}
	content, err := os.ReadFile(filepath.Join(folder, name))
	require.NoError(t, err)
	return content
}

// Golden compares text with a file under testdata, which -update rewrites.
func Golden(t testing.TB, name, text string) {
	t.Helper()
	if *update {
		require.NoError(t, os.WriteFile(Root("testdata", name), []byte(text), 0o600))
	}
	assert.Equal(t, string(Testdata(t, name)), text)
}

// Program returns the path of the first of some programs that is installed.
func Program(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		// .ci/run puts there what Debian does not have.
		for _, candidate := range []string{name, Root(".tools", "bin", name), "/usr/sbin/" + name} {
			if path, err := exec.LookPath(candidate); err == nil {
				return path
			}
		}
	}
	Missing(t, names[0]+" is not on the PATH")
	return ""
}

// Missing skips a test for lack of something that CI installs, and so fails it in CI.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(what)
	}
	t.Skip(what)
}

// Eventually retries some assertions until they hold. Its limit is there to end a failing
// test, and says nothing about speed.
func Eventually(t testing.TB, check func(t *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 30*time.Second, 10*time.Millisecond)
}

// Output collects text from any number of goroutines.
type Output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Logger returns a logger that writes to the output.
func (o *Output) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(o, nil)) }
