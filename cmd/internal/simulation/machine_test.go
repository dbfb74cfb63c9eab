package simulation_test

import (
	"context"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/fusebox/fusebox/cmd/internal/fleet/fleettest"
)

// machine is one process's place on the network.
type machine struct {
	world   *world
	address string
	nats    *fleettest.Conn

	mu                             sync.Mutex
	connections                    []net.Conn
	isCutOff                       bool
	cutOffAt, backAt, stalledUntil time.Time
}

func (w *world) newMachine(address string) *machine {
	return &machine{world: w, address: address, nats: w.nats.Connect()}
}

func (m *machine) admit(connection net.Conn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.connections = append(m.connections, connection)
	if m.isCutOff {
		_ = connection.Close()
	}
}

// setCutOff resets the machine's connections, and all that are made until it is undone.
func (m *machine) setCutOff(isCutOff bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.isCutOff = isCutOff
	m.nats.CutOff.Store(isCutOff)
	if !isCutOff {
		m.backAt = time.Now()
		return
	}
	for _, connection := range m.connections {
		_ = connection.Close()
	}
	m.connections, m.cutOffAt = nil, time.Now()
}

// lastCutOffAt is zero if the machine has since had time to catch up.
func (m *machine) lastCutOffAt() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isCutOff || time.Since(m.backAt) < 2*time.Second {
		return m.cutOffAt
	}
	return time.Time{}
}

// stall makes the machine read nothing for a while from the connections that it has dialled.
func (m *machine) stall(d time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stalledUntil = time.Now().Add(d)
}

type dialled struct {
	net.Conn
	from *machine
}

func (c dialled) Read(p []byte) (int, error) {
	c.from.mu.Lock()
	until := c.from.stalledUntil
	c.from.mu.Unlock()
	select {
	case <-time.After(time.Until(until)):
	case <-c.from.world.Context().Done():
	}
	return c.Conn.Read(p)
}

func (m *machine) client() *http.Client {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		connection, err := m.world.network.Dial(ctx, network, address)
		if err != nil {
			return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
		}
		m.admit(connection)
		return dialled{connection, m}, nil
	}
	return &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
}

// serve answers at the machine's address. The contexts of its requests end with ctx.
func (m *machine) serve(ctx context.Context, handler http.Handler) (shutDown func()) {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, connection net.Conn) context.Context {
			m.admit(connection)
			return ctx
		},
	}
	m.world.network.Start(m.world, m.address, server)
	return func() {
		limited, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = server.Shutdown(limited)
		_ = server.Close()
	}
}
