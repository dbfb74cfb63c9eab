package history

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const fileName = "history.db"

// ErrInUse means that another process has the store open.
var ErrInUse = errors.New("another dashboard is using it; stop that one, or give this one its own folder with --data")

// store is the file. It knows records, and nothing of what they mean.
type store struct {
	db       *bolt.DB
	maxBytes int64
}

func openStore(folder string, maxBytes int64) (s *store, err error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(folder, fileName)
	if info, statErr := os.Stat(path); statErr == nil && info.Size() > 0 {
		err = recoverDamage(func() error { return inspect(path, info.Size()) })
	}
	if err == nil {
		s = &store{maxBytes: maxBytes}
		err = recoverDamage(func() error { return s.open(path) })
	}
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = ErrInUse
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

const lockWait = 500 * time.Millisecond

func (s *store) open(path string) (err error) {
	s.db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait, FreelistType: bolt.FreelistMapType})
	if err != nil {
		return err
	}
	s.db.AllocSize = int(min(16<<20, s.maxBytes/32))
	err = s.db.Update(func(tx *bolt.Tx) error {
		meta, err := tx.CreateBucketIfNotExists(metaBucket)
		if err != nil {
			return err
		}
		return meta.Put(versionKey, []byte(strconv.Itoa(formatVersion)))
	})
	if err != nil {
		_ = s.db.Close()
	}
	return err
}

type damagedError struct{ cause any }

func (e damagedError) Error() string {
	return fmt.Sprintf("damaged (%v), so it is left as it is; move it away to start a new history", e.cause)
}

// recoverDamage turns the panics and faults that a damaged file causes in bbolt into an error.
func recoverDamage(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damagedError{cause}
		}
	}()
	return use()
}

// inspect reads the whole file without writing, since writing to a damaged one would make it worse.
func inspect(path string, size int64) error {
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: lockWait})
	if errors.Is(err, bolterrors.ErrTimeout) || errors.Is(err, fs.ErrPermission) {
		return err
	} else if err != nil {
		return damagedError{err}
	}
	defer func() { _ = db.Close() }()
	return db.View(func(tx *bolt.Tx) error {
		if tx.Size() > size {
			return damagedError{"cut short"}
		}
		if first, _ := tx.Cursor().First(); first == nil {
			return nil // Its maker was killed before the first write.
		}
		var version int
		if meta := tx.Bucket(metaBucket); meta != nil {
			version, _ = strconv.Atoi(string(meta.Get(versionKey)))
		}
		if version > formatVersion {
			return fmt.Errorf("has format %d and this release reads %d, so it is left as it is; upgrade, or use another --data", version, formatVersion)
		} else if version < 1 {
			return damagedError{"no format version"}
		}
		return eachBucket(tx, func(_ []byte, b *bolt.Bucket) error {
			return b.ForEach(func(key, value []byte) error {
				if !checksumMatches(key, value) {
					return damagedError{errDamagedRecord}
				}
				return nil
			})
		})
	})
}

func eachBucket(tx *bolt.Tx, visit func(name []byte, b *bolt.Bucket) error) error {
	return tx.ForEach(func(name []byte, b *bolt.Bucket) error {
		if bytes.Equal(name, metaBucket) {
			return nil
		}
		return visit(name, b)
	})
}

// write stores records, and drops from each bucket what is older than its cutoff.
func (s *store) write(records []record, cutoff func(bucket []byte) time.Time) error {
	slices.SortStableFunc(records, func(a, b record) int { return bytes.Compare(a.key, b.key) })
	err := s.update(func(tx *bolt.Tx) error {
		for _, r := range records {
			b, err := tx.CreateBucketIfNotExists(r.bucket)
			if err != nil {
				return err
			}
			b.FillPercent = 0.95
			if err := b.Put(r.key, r.value); err != nil {
				return err
			}
		}
		return eachBucket(tx, func(name []byte, b *bolt.Bucket) error { return trim(b, timeKey(cutoff(name))) })
	})
	dropped := true
	for err == nil && dropped {
		dropped, err = s.dropOldestIfFull()
	}
	return err
}

func (s *store) update(change func(*bolt.Tx) error) error {
	return recoverDamage(func() error { return s.db.Update(change) })
}

// maxTrim bounds a transaction's memory after a long stop. The next writes take the rest.
const maxTrim = 200_000

func trim(b *bolt.Bucket, before []byte) error {
	var old [][]byte
	c := b.Cursor()
	for key, _ := c.First(); key != nil && bytes.Compare(key, before) < 0 && len(old) < maxTrim; key, _ = c.Next() {
		old = append(old, key)
	}
	for _, key := range slices.Backward(old) {
		if err := b.Delete(key); err != nil {
			return err
		}
	}
	return nil
}

// dropOldestIfFull keeps the pages in use well under the cap, since the file also holds those that
// the last writes freed. It drops the oldest fiftieth of the time that is stored.
func (s *store) dropOldestIfFull() (dropped bool, err error) {
	stats := s.db.Stats()
	var oldest, newest []byte
	err = recoverDamage(func() error {
		return s.db.View(func(tx *bolt.Tx) error {
			if tx.Size()-int64(stats.FreeAlloc) <= s.maxBytes/4*3 {
				return nil
			}
			return eachBucket(tx, func(_ []byte, b *bolt.Bucket) error {
				first, _ := b.Cursor().First()
				if last, _ := b.Cursor().Last(); bytes.Compare(last, newest) > 0 {
					newest = bytes.Clone(last)
				}
				if first != nil && (oldest == nil || bytes.Compare(first, oldest) < 0) {
					oldest = bytes.Clone(first)
				}
				return nil
			})
		})
	})
	if err != nil || oldest == nil {
		return false, err
	}
	cutoff := timeKey(timeOf(oldest).Add(timeOf(newest).Sub(timeOf(oldest))/50 + time.Millisecond))
	return true, s.update(func(tx *bolt.Tx) error {
		return eachBucket(tx, func(_ []byte, b *bolt.Bucket) error { return trim(b, cutoff) })
	})
}

// read calls scan with a cursor, unless the bucket has never been written.
func (s *store) read(bucket []byte, scan func(*bolt.Cursor)) error {
	return recoverDamage(func() error {
		return s.db.View(func(tx *bolt.Tx) error {
			if b := tx.Bucket(bucket); b != nil {
				scan(b.Cursor())
			}
			return nil
		})
	})
}
