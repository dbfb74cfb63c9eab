// Package launch runs servers as child processes, for the demo, the benchmarks and the
// end-to-end tests.
package launch

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// AnyPort asks [Start] to pick a free port on the loopback interface.
const AnyPort = "127.0.0.1:0"

const (
	startTimeout = 20 * time.Second
	stopTimeout  = 10 * time.Second
)

// Server is a running program that takes --listen.
type Server struct {
	Address string
	Process *os.Process
	exited  chan struct{}
	err     error
}

// Start runs a program with --listen and the given arguments, and returns once it accepts
// connections. ctx bounds only that wait.
func Start(ctx context.Context, path, address string, output io.Writer, args ...string) (s *Server, err error) {
	// Some other connection may take a free port before the program does.
	for range 3 {
		s, err = startOnce(ctx, path, address, output, args)
		if err == nil || address != AnyPort {
			break
		}
	}
	return s, err
}

func startOnce(ctx context.Context, path, address string, output io.Writer, args []string) (*Server, error) {
	name := filepath.Base(path)
	// Without this check, whatever has the port would pass for the program.
	probe, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	s := &Server{Address: probe.Addr().String(), exited: make(chan struct{})}
	if err := probe.Close(); err != nil {
		return nil, err
	}
	command := exec.CommandContext(context.WithoutCancel(ctx), path, append([]string{"--listen", s.Address}, args...)...)
	command.Stdout, command.Stderr = output, output
	if err := command.Start(); err != nil {
		return nil, err
	}
	s.Process = command.Process
	go func() {
		s.err = command.Wait()
		close(s.exited)
	}()

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		if connection, err := new(net.Dialer).DialContext(ctx, "tcp", s.Address); err == nil {
			return s, connection.Close()
		}
		select {
		case <-s.exited:
			return nil, fmt.Errorf("%s exited at once: %s", name, command.ProcessState)
		case <-ctx.Done():
			_ = s.Stop()
			return nil, fmt.Errorf("waiting for %s to listen: %w", name, ctx.Err())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// URL returns the server's base URL.
func (s *Server) URL() string { return "http://" + s.Address }

// Stop sends SIGTERM, kills the program if that is not enough, and returns how it exited.
// Calling it again is harmless.
func (s *Server) Stop() error {
	if s.Process.Signal(syscall.SIGTERM) != nil {
		_ = s.Process.Kill() // Windows has no SIGTERM.
	}
	defer time.AfterFunc(stopTimeout, func() { _ = s.Process.Kill() }).Stop()
	<-s.exited
	return s.err
}
