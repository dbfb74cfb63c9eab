package shard

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fusebox/fusebox/internal/slots"
)

const (
	// leaseLife is how long the server keeps a member that has stopped renewing its key.
	leaseLife  = 6 * time.Second
	renewEvery = 250 * time.Millisecond
	idKey      = "id"
	memberKey  = "member."
)

// roster is the list of members: a JetStream key-value bucket whose keys expire.
type roster struct {
	js          jetstream.JetStream
	name, self  string
	bucket      jetstream.KeyValue
	stream      jetstream.Stream
	idRenewedAt time.Time
	// id tells this fleet from one with the same name on another NATS.
	id string
}

func (r *roster) open(ctx context.Context) (err error) {
	r.bucket, err = r.js.KeyValue(ctx, r.name)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		config := jetstream.KeyValueConfig{Bucket: r.name, TTL: leaseLife, Storage: jetstream.MemoryStorage, Replicas: 3}
		r.bucket, err = r.js.CreateKeyValue(ctx, config)
		// The server refuses three replicas unless it has three nodes.
		if _, refused := errors.AsType[*jetstream.APIError](err); refused && !errors.Is(err, jetstream.ErrBucketExists) {
			config.Replicas = 1
			r.bucket, err = r.js.CreateKeyValue(ctx, config)
		}
	}
	if err == nil {
		r.stream, err = r.js.Stream(ctx, "KV_"+r.name)
	}
	return err
}

func (r *roster) subject(key string) string { return "$KV." + r.name + "." + key }

// renew renews this member's lease and returns all the members.
func (r *roster) renew(ctx context.Context) (members []string, err error) {
	defer func() {
		if err != nil {
			r.stream = nil // The bucket is in memory, so it may have gone with its server.
		}
	}()
	if r.stream == nil {
		if err := r.open(ctx); err != nil {
			return nil, err
		}
	}
	if _, err := r.bucket.Put(ctx, memberKey+r.self, nil); err != nil {
		return nil, err
	}
	// A watcher is not told when a key expires, and listing keys makes a consumer each time.
	info, err := r.stream.Info(ctx, jetstream.WithSubjectFilter(r.subject(memberKey+">")))
	if err != nil {
		return nil, err
	}
	for subject := range info.State.Subjects {
		members = append(members, strings.TrimPrefix(subject, r.subject(memberKey)))
	}
	if !slices.Contains(members, r.self) {
		return nil, nats.ErrStaleConnection // A replica that is behind has answered.
	}
	slices.Sort(members)
	return members, r.renewID(ctx)
}

func (r *roster) renewID(ctx context.Context) error {
	if time.Since(r.idRenewedAt) < leaseLife/4 {
		return nil
	}
	entry, err := r.bucket.Get(ctx, idKey)
	id := r.id
	switch {
	case err == nil:
		id = string(entry.Value())
		_, err = r.bucket.Put(ctx, idKey, entry.Value())
	case errors.Is(err, jetstream.ErrKeyNotFound):
		if id == "" {
			id = rand.Text()
		}
		_, err = r.bucket.Create(ctx, idKey, []byte(id))
	}
	if err == nil {
		r.id, r.idRenewedAt = id, time.Now()
	}
	return err
}

// leave purges the key, since deleting it would leave a marker that looks like a member.
func (r *roster) leave(ctx context.Context) {
	if r.stream != nil {
		_ = r.stream.Purge(ctx, jetstream.WithPurgeSubject(r.subject(memberKey+r.self))) // Failing that, it expires.
	}
}

// assign returns a member's slots by rendezvous hashing, under which one that joins or leaves
// moves only its own.
func assign(self string, members []string) (own slots.Set) {
	for slot := range slots.Count {
		var winner string
		var highest uint64
		for _, member := range members {
			if weight := xxhash.Sum64(append([]byte(member), byte(slot), byte(slot>>8))); weight >= highest {
				winner, highest = member, weight
			}
		}
		if winner == self {
			own.Add(slot)
		}
	}
	return own
}
