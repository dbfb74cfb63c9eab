package testkit

import (
	"context"
	"net"
	"net/http"
	"sync"
	"syscall"
	"testing"
)

// Network is HTTP servers and clients joined by in-memory connections, which testing/synctest
// can wait on. A host that is not being served refuses connections.
type Network struct {
	mu        sync.Mutex
	listeners map[string]*pipeListener
}

// Serve answers at a host:port until the server is closed or the test ends.
func (n *Network) Serve(t testing.TB, address string, handler http.Handler) *http.Server {
	server := &http.Server{Handler: handler} //nolint:gosec // Only the test can reach it.
	n.Start(t, address, server)
	return server
}

// Start is Serve for a server with settings of its own.
func (n *Network) Start(t testing.TB, address string, server *http.Server) {
	listener := &pipeListener{incoming: make(chan net.Conn), closed: make(chan struct{})}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners == nil {
		n.listeners = map[string]*pipeListener{}
	}
	n.listeners[address] = listener
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

// Client returns a client that reaches only this network.
func (n *Network) Client() *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: n.Dial, DisableKeepAlives: true}}
}

// Dial connects to a server.
func (n *Network) Dial(_ context.Context, _, address string) (net.Conn, error) {
	n.mu.Lock()
	listener := n.listeners[address]
	n.mu.Unlock()
	if listener != nil {
		client, server := net.Pipe()
		select {
		case listener.incoming <- server:
			return client, nil
		case <-listener.closed:
		}
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
}

type pipeListener struct {
	incoming  chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case connection := <-l.incoming:
		return connection, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.TCPAddr{} }
