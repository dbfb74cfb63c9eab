// Command natsd is a NATS server with JetStream, for the cluster demo and the benchmarks. It is in
// this module so that the server stays out of users' module graphs.
package main

import (
	"context"
	"flag"
	"log"
	"net/netip"
	"os"
	"os/signal"
	"syscall"

	"github.com/nats-io/nats-server/v2/server"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:4222", "address to serve on")
	flag.Parse()
	if err := run(*listen); err != nil {
		log.Fatal(err)
	}
}

func run(listen string) error {
	address, err := netip.ParseAddrPort(listen)
	if err != nil {
		return err
	}
	store, err := os.MkdirTemp("", "fusebox-nats")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(store) }()
	nats, err := server.NewServer(&server.Options{Host: address.Addr().String(), Port: int(address.Port()), JetStream: true, StoreDir: store, NoSigs: true})
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	nats.Start()
	<-ctx.Done()
	nats.Shutdown()
	return nil
}
