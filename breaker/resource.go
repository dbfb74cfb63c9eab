package breaker

import (
	"context"
	"database/sql"
	"io"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"
)

// A result with one of these methods can be closed.
type (
	plainCloser       interface{ Close() }
	contextCloser     interface{ Close(context.Context) error }
	rollbacker        interface{ Rollback() error }
	contextRollbacker interface{ Rollback(context.Context) error }
	// releaser matches a connection from a pool. row matches a single database row, which is freed only
	// by scanning it.
	releaser interface{ Release() }
	row      interface{ Scan(...any) error }
)

// resourceTypes lists the interfaces that mark a result as a resource: something that is still open
// and may go on using its context. The last one matches a gRPC stream.
var resourceTypes = []reflect.Type{
	reflect.TypeFor[io.Closer](), reflect.TypeFor[plainCloser](), reflect.TypeFor[contextCloser](),
	reflect.TypeFor[rollbacker](), reflect.TypeFor[contextRollbacker](),
	reflect.TypeFor[releaser](), reflect.TypeFor[row](), reflect.TypeFor[interface{ RecvMsg(any) error }](),
}

// A reader is a resource too, unless it has a Len method, as readers of memory do.
var readerType, sizedType = reflect.TypeFor[io.Reader](), reflect.TypeFor[interface{ Len() int }]()

// resourceDepth is how many levels of structs and collections are searched for a resource. Three
// reach the body of each *http.Response in a slice of wrappers.
const resourceDepth = 3

var holdsResourceByType sync.Map // of reflect.Type to bool

// holdsResource reports whether a result may go on using the context that it was made with.
func holdsResource[T any](result T) bool {
	t := reflect.TypeFor[T]()
	switch t.Kind() {
	case reflect.Pointer, reflect.Struct, reflect.Slice, reflect.Array, reflect.Map:
	case reflect.Func: // such as an iterator
		return !isZero(result)
	case reflect.Interface:
		t = reflect.TypeOf(result)
		if t == nil {
			return false
		}
	default:
		return false
	}
	holds, known := holdsResourceByType.Load(t)
	if !known {
		holds = typeHoldsResource(t, resourceDepth)
		holdsResourceByType.Store(t, holds)
	}
	return holds.(bool) && !isZero(result)
}

func typeHoldsResource(t reflect.Type, depth int) bool {
	if isResource(t) {
		return true
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	kind := t.Kind()
	switch {
	case depth == 0:
	case kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map:
		return typeHoldsResource(t.Elem(), depth-1)
	case kind == reflect.Struct:
		for field := range t.Fields() {
			if typeHoldsResource(field.Type, depth-1) {
				return true
			}
		}
	}
	return false
}

// isZero spots the zero value that a function returns with an error, which holds nothing to close.
func isZero(result any) bool { return reflect.ValueOf(result).IsZero() }

func isResource(t reflect.Type) bool {
	return slices.ContainsFunc(resourceTypes, t.Implements) || (t.Implements(readerType) && !t.Implements(sizedType))
}

// sqlRowError returns the error inside a *sql.Row, which otherwise appears only at Scan, after the
// call has been counted. Without this, a database that is down would look healthy.
func sqlRowError[T any](result T) error {
	row, ok := any(&result).(**sql.Row)
	if ok && *row != nil {
		return (*row).Err()
	}
	return nil
}

// closeTimeout limits a Close or Rollback method that takes a context.
const closeTimeout = 5 * time.Second

// discard closes a result that nobody will receive. Resources nested inside the result are not
// closed, because they may be shared. They are left to end with their context.
func discard[T any](c *Command, result T) {
	if holdsResource(result) {
		c.runAndLogPanic("breaker: panic in closing a late result", func() { _ = closeResult(result) })
	}
}

func closeResult(result any) error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	switch result := result.(type) {
	case *http.Response:
		if result.Body != nil {
			return result.Body.Close()
		}
	case rollbacker:
		return result.Rollback()
	case contextRollbacker:
		return result.Rollback(ctx)
	case io.Closer:
		return result.Close()
	case contextCloser:
		return result.Close(ctx)
	case plainCloser:
		result.Close()
	case releaser:
		result.Release()
	case row:
		return result.Scan()
	}
	return nil
}
