package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// leaseLife is how long the server keeps a member that has stopped renewing its key.
	leaseLife = 6 * time.Second
	idKey     = "id"
	memberKey = "member."
)

// leaseBucket keeps the roster in a JetStream key-value bucket whose keys expire.
type leaseBucket struct {
	js          jetstream.JetStream
	name        string
	bucket      jetstream.KeyValue
	stream      jetstream.Stream
	idRenewedAt time.Time
	fleetID     string
}

func (l *leaseBucket) open(ctx context.Context) (err error) {
	l.bucket, err = l.js.KeyValue(ctx, l.name)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		config := jetstream.KeyValueConfig{Bucket: l.name, TTL: leaseLife, Storage: jetstream.MemoryStorage, Replicas: 3}
		l.bucket, err = l.js.CreateKeyValue(ctx, config)
		// The server refuses three replicas unless it has three nodes.
		if _, refused := errors.AsType[*jetstream.APIError](err); refused && !errors.Is(err, jetstream.ErrBucketExists) {
			config.Replicas = 1
			l.bucket, err = l.js.CreateKeyValue(ctx, config)
		}
	}
	if err == nil {
		l.stream, err = l.js.Stream(ctx, "KV_"+l.name)
	}
	return err
}

func (l *leaseBucket) subject(key string) string { return "$KV." + l.name + "." + key }

// renew renews a member's lease and returns all the members.
func (l *leaseBucket) renew(ctx context.Context, member string) (members []string, err error) {
	defer func() {
		if err != nil {
			l.stream = nil // The bucket is in memory, so it may have gone with its server.
		}
	}()
	if l.stream == nil {
		if err := l.open(ctx); err != nil {
			return nil, err
		}
	}
	if _, err := l.bucket.Put(ctx, memberKey+member, nil); err != nil {
		return nil, err
	}
	// A watcher is not told when a key expires, and listing keys makes a consumer each time.
	info, err := l.stream.Info(ctx, jetstream.WithSubjectFilter(l.subject(memberKey+">")))
	if err != nil {
		return nil, err
	}
	for subject := range info.State.Subjects {
		members = append(members, strings.TrimPrefix(subject, l.subject(memberKey)))
	}
	if !slices.Contains(members, member) {
		return nil, nats.ErrStaleConnection // A replica that is behind has answered.
	}
	slices.Sort(members)
	return members, l.renewID(ctx)
}

func (l *leaseBucket) renewID(ctx context.Context) error {
	if time.Since(l.idRenewedAt) < leaseLife/4 {
		return nil
	}
	entry, err := l.bucket.Get(ctx, idKey)
	id := l.fleetID
	switch {
	case err == nil:
		id = string(entry.Value())
		_, err = l.bucket.Put(ctx, idKey, entry.Value())
	case errors.Is(err, jetstream.ErrKeyNotFound):
		if id == "" {
			id = rand.Text()
		}
		_, err = l.bucket.Create(ctx, idKey, []byte(id))
	}
	if err == nil {
		l.fleetID, l.idRenewedAt = id, time.Now()
	}
	return err
}

// leave purges the key, since deleting it would leave a marker that looks like a member.
func (l *leaseBucket) leave(ctx context.Context, member string) {
	if l.stream != nil {
		_ = l.stream.Purge(ctx, jetstream.WithPurgeSubject(l.subject(memberKey+member))) // Failing that, it expires.
	}
}
