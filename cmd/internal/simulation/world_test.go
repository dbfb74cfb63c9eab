package simulation_test

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fusebox/fusebox/cmd/internal/discovery"
	"github.com/fusebox/fusebox/cmd/internal/fleet/fleettest"
	"github.com/fusebox/fusebox/internal/testkit"
)

func TestMain(m *testing.M) { testkit.MainInMemory(m) }

const cluster, fleetName, dashboard = "default", "test", "dashboard:80"

var commands = []string{"Get", "Put"}

// world is services and programs on an in-memory network. Only the test's own goroutine starts and stops them.
type world struct {
	*testing.T
	network           testkit.Network
	nats              *fleettest.Server
	log               testkit.Output
	began             time.Time
	truth             truth
	historyDir        string
	unmergedAllowance int64
	programs          map[string]*program
	serviceCount      int

	mu      sync.Mutex
	targets map[string]discovery.Target
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		test(&world{
			T: t, nats: fleettest.NewServer(t), began: time.Now(), historyDir: t.TempDir(),
			truth: truth{heardAt: map[string]time.Time{}}, programs: map[string]*program{}, targets: map[string]discovery.Target{},
		})
	})
}

func (w *world) setListed(text string, isListed bool) {
	target, err := discovery.ParseTarget(text)
	assert.NoError(w, err)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.targets[text] = target
	if !isListed {
		delete(w.targets, text)
	}
}

func (w *world) listed() []discovery.Target {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.targets))
}
