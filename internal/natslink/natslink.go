// Package natslink is what turbines and pushing services share on NATS: the connection's
// settings, the subjects, and messages of any size.
package natslink

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fusebox/fusebox/internal/push"
	"github.com/fusebox/fusebox/internal/slots"
)

// DefaultFleet is the fleet of turbines whose settings name none.
const DefaultFleet = "fusebox"

// Connect returns at once even if no server answers, and keeps trying for ever. Nothing is
// buffered meanwhile, since an old snapshot is worse than none.
func Connect(url string, options ...nats.Option) (*nats.Conn, error) {
	conn, err := nats.Connect(url, append([]nats.Option{
		nats.Name("fusebox"), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(500 * time.Millisecond), nats.ReconnectBufSize(-1),
		nats.PingInterval(2 * time.Second), nats.FlusherTimeout(2 * time.Second),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}, options...)...)
	if wrapper, ok := err.(interface{ Unwrap() error }); ok && wrapper.Unwrap() != nil {
		err = wrapper.Unwrap() // The wrapper of a parse error repeats the URL, password included.
	}
	if err != nil {
		return nil, fmt.Errorf("NATS: %w; write a URL such as nats://127.0.0.1:4222", err)
	}
	return conn, nil
}

// Publisher is the part of a *nats.Conn that sends.
type Publisher interface {
	IsConnected() bool
	MaxPayload() int64
	PublishMsg(*nats.Msg) error
	FlushWithContext(context.Context) error
}

// Subject returns one of a fleet's subjects.
func Subject(fleet, topic string) string { return "fusebox." + fleet + "." + topic }

// PushSubject is where the instances of one slot push, so that each snapshot reaches one turbine.
func PushSubject(fleet string, slot int) string { return Subject(fleet, "push."+strconv.Itoa(slot)) }

// Push sends a snapshot to whichever turbine has its instance's slot.
func Push(ctx context.Context, conn Publisher, fleet string, report push.Report) error {
	if !conn.IsConnected() {
		return fmt.Errorf("not connected to NATS: %w", nats.ErrNoServers)
	}
	err := Send(conn, Message{PushSubject(fleet, slots.Of(report.InstanceID())), report.Query(), report.Frame})
	if err == nil && report.Last {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return conn.FlushWithContext(ctx)
	}
	return err
}
