package breaker_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/internal/testkit"
	"github.com/fusebox/fusebox/metrics"
)

// database is a driver whose every query has three rows. What is under test is how package sql
// itself ties rows and transactions to a context.
type database struct {
	driver.Conn
	commits, rollbacks atomic.Int64
}

func (d *database) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d *database) Driver() driver.Driver                        { return nil }
func (d *database) Close() error                                 { return nil }
func (d *database) Begin() (driver.Tx, error)                    { return d, nil }
func (d *database) Commit() error                                { d.commits.Add(1); return nil }
func (d *database) Rollback() error                              { d.rollbacks.Add(1); return nil }

func (d *database) QueryContext(_ context.Context, query string, _ []driver.NamedValue) (driver.Rows, error) {
	if query == "fail" {
		return nil, errDown
	}
	return new(threeRows), nil
}

type threeRows int64

func (r *threeRows) Columns() []string { return []string{"id"} }
func (r *threeRows) Close() error      { return nil }

func (r *threeRows) Next(into []driver.Value) error {
	*r++
	if *r > 3 {
		return io.EOF
	}
	into[0] = int64(*r)
	return nil
}

func (f *fixture) openDatabase() (*database, *sql.DB) {
	d := new(database)
	db := sql.OpenDB(d)
	f.Cleanup(func() { _ = db.Close() })
	return d, db
}

// eachWay gets a result by each way of calling, and uses it long after the timeout.
func eachWay[T any](f *fixture, fn func(context.Context) (T, error), use func(T)) {
	for _, get := range []func() (T, error){
		func() (T, error) { return breaker.Do(f.Context(), f.command, fn) },
		func() (T, error) { return breaker.DoCached(breaker.WithScope(f.Context()), f.command, 1, fn, nil) },
		func() (T, error) {
			future := breaker.Start(f.Context(), f.reg.Command("Interrupting", breaker.InterruptOnCancel(true)), fn, nil)
			defer future.Cancel()
			return future.Wait()
		},
		func() (T, error) {
			return breaker.Do(f.Context(), f.reg.Command("Outer"), func(ctx context.Context) (T, error) { return breaker.Do(ctx, f.command, fn) })
		},
	} {
		value, err := get()
		require.NoError(f, err)
		time.Sleep(time.Minute)
		runtime.GC()
		use(value)
	}
}

func TestOpenResultsWorkLongAfterTheCall(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		d, db := f.openDatabase()
		query := func(ctx context.Context) (*sql.Rows, error) { return db.QueryContext(ctx, "") }
		readAll := func(rows *sql.Rows) {
			n := 0
			for rows.Next() {
				n++
				time.Sleep(time.Second)
			}
			require.NoError(f, rows.Err())
			assert.Equal(f, 3, n)
		}
		eachWay(f, query, readAll)
		eachWay(f, func(ctx context.Context) (any, error) { return query(ctx) }, func(rows any) { readAll(rows.(*sql.Rows)) })
		type page struct{ rows *sql.Rows }
		eachWay(f, func(ctx context.Context) (p page, err error) {
			p.rows, err = query(ctx)
			return p, err
		}, func(p page) { readAll(p.rows) })
		eachWay(f, func(ctx context.Context) ([]*page, error) {
			rows, err := query(ctx)
			return []*page{{rows}}, err
		}, func(pages []*page) { readAll(pages[0].rows) })
		eachWay(f, func(ctx context.Context) (func() context.Context, error) {
			return func() context.Context { return ctx }, nil
		}, func(kept func() context.Context) {
			_, hasDeadline := kept().Deadline()
			assert.False(f, hasDeadline, "one that has passed would fail every dial")
			require.NoError(f, kept().Err())
		})
		eachWay(f, func(ctx context.Context) (*sql.Row, error) { return db.QueryRowContext(ctx, ""), nil },
			func(row *sql.Row) { require.NoError(f, row.Scan(new(int))) })
		eachWay(f, func(ctx context.Context) (*sql.Tx, error) { return db.BeginTx(ctx, nil) }, func(tx *sql.Tx) { require.NoError(f, tx.Commit()) })
		assert.Equal(f, []int64{4, 0}, []int64{d.commits.Load(), d.rollbacks.Load()})

		var network testkit.Network
		network.Serve(f, "users:80", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1<<20)) }))
		eachWay(f, func(ctx context.Context) (*http.Response, error) {
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://users/", nil)
			return network.Client().Do(request)
		}, func(response *http.Response) {
			n, err := io.Copy(io.Discard, response.Body)
			require.NoError(f, err)
			assert.EqualValues(f, 1<<20, n)
		})
	})
}

func TestRowOfAFailedQueryIsAFailure(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		_, db := f.openDatabase()
		row, err := breaker.Do(f.Context(), f.command, func(ctx context.Context) (*sql.Row, error) { return db.QueryRowContext(ctx, "fail"), nil })
		require.ErrorIs(f, err, errDown)
		require.ErrorIs(f, row.Scan(), errDown)
		assert.EqualValues(f, 1, f.series().Counts[metrics.Failure])
	})
}

func TestOpenResultStillEndsWithItsCaller(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		d, db := f.openDatabase()
		ctx, cancel := context.WithCancel(f.Context())
		_, err := breaker.Do(ctx, f.command, func(ctx context.Context) (*sql.Tx, error) { return db.BeginTx(ctx, nil) })
		require.NoError(f, err)
		runtime.GC()
		runtime.GC()
		cancel()
		synctest.Wait()
		assert.EqualValues(f, 1, d.rollbacks.Load())
	})
}

func TestGoroutineThatHoldsOnlyTheChannelStillHearsOfTheEnd(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		ctx, cancel := context.WithCancel(f.Context())
		connection, _ := breaker.Do(ctx, f.command, func(ctx context.Context) (*resource, error) {
			opened := new(resource)
			done := ctx.Done()
			go func() {
				<-done
				_ = opened.Close()
			}()
			return opened, nil
		})
		for range 5 {
			runtime.GC()
			time.Sleep(time.Minute)
		}
		require.Zero(f, connection.closed.Load())
		cancel()
		synctest.Wait()
		assert.EqualValues(f, 1, connection.closed.Load())
	})
}

func TestContextEndsWithAResultThatIsNotOpen(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		for _, value := range []any{strings.NewReader("text"), struct{ db *sql.DB }{}, (*sql.Rows)(nil), time.Now(), map[string]any{}, nil} {
			var kept context.Context
			_, _ = breaker.Do(f.Context(), f.command, func(ctx context.Context) (any, error) {
				kept = ctx
				return value, nil
			})
			require.ErrorIs(f, kept.Err(), context.Canceled, "%T", value)
		}
	})
}

func TestSharedResultIsUsedOrClosedWhenItsCallerLeavesAsItComes(t *testing.T) {
	const calls = 2000
	command := breaker.NewRegistry().Command("Get", breaker.Timeout(time.Minute), breaker.ForceClosed(true))
	opened := new(resource)
	taken := int64(0)
	for range calls {
		ctx, cancel := context.WithCancel(breaker.WithScope(t.Context()))
		_, err := breaker.DoCached(ctx, command, 1, func(context.Context) (*resource, error) {
			cancel()
			return opened, nil
		}, nil)
		if err == nil {
			taken++
		}
	}
	testkit.Eventually(t, func(t *assert.CollectT) {
		totals := command.Totals()
		assert.EqualValues(t, calls, taken+opened.closed.Load())
		assert.EqualValues(t, calls, totals.Calls()+totals[metrics.Cancelled])
	})
}

// These are the two results of pgx's pool that have no Close.
type (
	scanOnly         struct{ held *resource }
	pooledConnection struct{ held *resource }
)

func (r scanOnly) Scan(...any) error { return r.held.Close() }
func (c pooledConnection) Release()  { _ = c.held.Close() }

type resource struct {
	io.Reader
	closed atomic.Int64
}

func (r *resource) Close() error {
	r.closed.Add(1)
	return nil
}

func slowly[T any](value T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) {
		time.Sleep(2 * time.Second)
		return value, nil
	}
}

func TestLateResultIsClosed(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		d, db := f.openDatabase()
		tx, err := db.Begin()
		require.NoError(f, err)
		plain, body, cancelled := new(resource), new(resource), new(resource)
		_, _ = breaker.Do(f.Context(), f.command, slowly(tx))
		_, _ = breaker.Do(f.Context(), f.command, slowly(&http.Response{Body: body}))
		_, _ = breaker.Do(f.Context(), f.command, slowly[*sql.Rows](nil))
		pooled := new(resource)
		_, _ = breaker.Do(f.Context(), f.command, slowly(scanOnly{pooled}))
		_, _ = breaker.Do(f.Context(), f.command, slowly(pooledConnection{pooled}))
		got, err := breaker.Do(f.Context(), f.command, slowly[io.Reader](plain))
		assert.Nil(f, got)
		require.ErrorIs(f, err, breaker.ErrTimeout)
		require.NoError(f, f.command.Configure(breaker.Timeout(time.Minute)))
		breaker.Start(f.Context(), f.command, slowly(cancelled), nil).Cancel()
		time.Sleep(time.Minute)
		assert.Equal(f, []int64{1, 1, 1, 1}, []int64{d.rollbacks.Load(), plain.closed.Load(), body.closed.Load(), cancelled.closed.Load()})
		assert.EqualValues(f, 2, pooled.closed.Load())
		assert.Empty(f, f.log.String())
	})
}

func TestResultThatAFallbackReplacesLosesItsContext(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		d, db := f.openDatabase()
		_, err := breaker.DoWithFallback(f.Context(), f.command, func(ctx context.Context) (*sql.Tx, error) {
			tx, _ := db.BeginTx(ctx, nil)
			return tx, errDown
		}, func(context.Context, error) (*sql.Tx, error) { return nil, nil })
		require.NoError(f, err)
		synctest.Wait()
		assert.EqualValues(f, 1, d.rollbacks.Load())
	})
}

// longLived is a parent context that shows the children tied to it.
type longLived struct {
	context.Context
	children sync.Map
}

func (l *longLived) Value(any) any { return nil }

func (l *longLived) AfterFunc(f func()) func() bool {
	l.children.Store(&f, nil)
	return func() bool {
		_, found := l.children.LoadAndDelete(&f)
		return found
	}
}

func TestNothingLeaksUnderALongLivedContext(t *testing.T) {
	db := sql.OpenDB(new(database))
	defer func() { _ = db.Close() }()
	parent := &longLived{Context: t.Context()}
	command := breaker.NewRegistry().Command("Get", breaker.Timeout(time.Hour), breaker.InterruptOnCancel(true))
	query := func(ctx context.Context) (*sql.Rows, error) { return db.QueryContext(ctx, "") }
	for range 200 {
		rows, err := breaker.Do(parent, command, query)
		require.NoError(t, err)
		require.NoError(t, rows.Close())
		rows, err = breaker.Start(parent, command, query, nil).Wait()
		require.NoError(t, err)
		require.NoError(t, rows.Close())
		rows, err = breaker.Do(parent, command, func(ctx context.Context) (*sql.Rows, error) { return breaker.Do(ctx, command, query) })
		require.NoError(t, err)
		require.NoError(t, rows.Close())
		rows, err = breaker.DoCached(breaker.WithScope(parent), command, 1, query, nil)
		require.NoError(t, err)
		require.NoError(t, rows.Close())
		require.NoError(t, breaker.Run(parent, command, func(ctx context.Context) error {
			_, cancel := breaker.Outlast(ctx)
			cancel(nil)
			return nil
		}))
	}
	testkit.Eventually(t, func(t *assert.CollectT) {
		runtime.GC()
		left := 0
		for range parent.children.Range {
			left++
		}
		assert.Zero(t, left)
	})
}
