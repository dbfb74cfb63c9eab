package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/testkit"
)

// requirementsOf returns the versions in a folder's go.mod, by module.
func requirementsOf(t *testing.T, folder string) map[string]string {
	var file struct {
		Require []struct{ Path, Version string }
	}
	require.NoError(t, json.Unmarshal([]byte(shell(t, folder, "go mod edit -json")), &file))
	versions := map[string]string{}
	for _, module := range file.Require {
		versions[module.Path] = module.Version
	}
	return versions
}

func TestNoHeavyLibraryIsRequired(t *testing.T) {
	for module := range requirementsOf(t, testkit.Root()) {
		for _, heavy := range []string{
			"github.com/prometheus/prometheus", "k8s.io/", "sigs.k8s.io/", "github.com/hashicorp/consul", "github.com/docker/", "github.com/moby/",
			"github.com/aws/", "github.com/Azure/", "cloud.google.com/", "google.golang.org/api",
			"github.com/nats-io/nats-server", "github.com/chromedp/",
		} {
			assert.False(t, strings.HasPrefix(module, heavy), "%s would reach every service that imports us", module)
		}
	}
}

func TestWhatImportingUsRaisesInAService(t *testing.T) {
	const grpc, oldestSafeGRPC = "google.golang.org/grpc", "v1.83.2"
	service := t.TempDir()
	add := func(name, text string) map[string]string {
		require.NoError(t, os.WriteFile(filepath.Join(service, name), []byte(text), 0o600))
		shell(t, service, "go mod tidy")
		return requirementsOf(t, service)
	}
	require.NoError(t, os.WriteFile(filepath.Join(service, "libraries.go"), []byte(oldServiceLibraries), 0o600))
	before := add("go.mod", fmt.Sprintf(oldServiceModule, testkit.Root()))
	require.Equal(t, "v1.75.1", before[grpc])

	after := add("breakers.go", oldServiceBreakers)
	assert.Equal(t, oldestSafeGRPC, after[grpc])
	// These two go no further than that gRPC takes them.
	assert.Equal(t, "v1.36.11", after["google.golang.org/protobuf"])
	assert.Equal(t, "v0.0.0-20260526163538-3dc84a4a5aaa", after["google.golang.org/genproto/googleapis/rpc"])

	raised := maps.Clone(before)
	maps.DeleteFunc(raised, func(module, version string) bool { return after[module] == version || after[module] == "" })
	assert.ElementsMatch(t, []string{
		grpc, "google.golang.org/protobuf", "google.golang.org/genproto/googleapis/rpc",
		// The programs and their tests use these, at their latest releases.
		"github.com/stretchr/testify", "golang.org/x/time",
		"golang.org/x/crypto", "golang.org/x/net", "golang.org/x/sys", "golang.org/x/text",
		"github.com/labstack/echo/v4", "github.com/labstack/gommon", "github.com/mattn/go-colorable", "github.com/mattn/go-isatty",
		"github.com/nats-io/nats.go", "github.com/nats-io/nkeys", "github.com/klauspost/compress",
	}, slices.Collect(maps.Keys(raised)))

	add("main.go", oldServiceMain)
	callsOn := func(version string) {
		shell(t, service, "go build")
		assert.Equal(t, version+"\n"+oldServiceOutput, shell(t, service, "./service"))
	}
	callsOn(oldestSafeGRPC)

	recent := requirementsOf(t, testkit.Root("bench"))[grpc]
	shell(t, service, "go get "+grpc+"@"+recent+" && go mod tidy")
	callsOn(recent)
}

// oldServiceModule is a service of late 2025. The libraries choose the rest of its versions.
const oldServiceModule = `module service

go 1.25.0

require (
	github.com/labstack/echo/v4 v4.13.4
	github.com/nats-io/nats.go v1.47.0
	github.com/prometheus/client_golang v1.23.2
	github.com/stretchr/testify v1.11.1
	golang.org/x/time v0.12.0
	google.golang.org/genproto/googleapis/rpc v0.0.0-20250707201910-8d1bb00bc6a7
	google.golang.org/grpc v1.75.1
	google.golang.org/protobuf v1.36.8
)

replace github.com/fusebox/fusebox => %q
`

const oldServiceLibraries = `package main

import (
	_ "github.com/labstack/echo/v4"
	_ "github.com/nats-io/nats.go"
	_ "github.com/prometheus/client_golang/prometheus"
	_ "github.com/stretchr/testify/assert"
	_ "golang.org/x/time/rate"
	_ "google.golang.org/grpc"
)
`

const oldServiceBreakers = `package main

import (
	_ "github.com/fusebox/fusebox/breaker"
	_ "github.com/fusebox/fusebox/stream"
)
`

// oldServiceMain makes each kind of call to its own server, then again with the server stopped until the circuit opens.
const oldServiceMain = `package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	pb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/breakergrpc"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	fmt.Println("v" + grpc.Version)
	listener, server := must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer()
	pb.RegisterHealthServer(server, health.NewServer())
	go server.Serve(listener)

	reg := breaker.NewRegistry(breaker.VolumeThreshold(2), breaker.Timeout(time.Minute))
	client := pb.NewHealthClient(must(grpc.NewClient(listener.Addr().String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithChainUnaryInterceptor(breakergrpc.UnaryClientInterceptor(reg)),
		grpc.WithChainStreamInterceptor(breakergrpc.StreamClientInterceptor(reg)))))
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	calls := []func() (*pb.HealthCheckResponse, error){
		func() (*pb.HealthCheckResponse, error) { return client.Check(ctx, &pb.HealthCheckRequest{}) },
		func() (*pb.HealthCheckResponse, error) {
			stream, err := client.Watch(ctx, &pb.HealthCheckRequest{})
			if err != nil {
				return nil, err
			}
			return stream.Recv()
		},
	}
	for _, call := range calls {
		fmt.Println(must(call()).GetStatus())
	}
	server.Stop()
	for _, call := range calls {
		var err error
		for i := 0; i < 10 && !errors.Is(err, breaker.ErrOpen); i++ {
			_, err = call()
		}
		fmt.Println(status.Code(err), err)
	}
}
`

const oldServiceOutput = `SERVING
SERVING
Unavailable grpc.health.v1.Health/Check: circuit open
Unavailable grpc.health.v1.Health/Watch: circuit open
`
