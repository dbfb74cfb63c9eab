package breaker

import (
	"context"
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
)

// resourceTypes is what a value that is still open looks like. The last is a gRPC stream.
var resourceTypes = []reflect.Type{
	reflect.TypeFor[io.Closer](), reflect.TypeFor[plainCloser](), reflect.TypeFor[contextCloser](),
	reflect.TypeFor[rollbacker](), reflect.TypeFor[contextRollbacker](),
	reflect.TypeFor[io.Reader](), reflect.TypeFor[interface{ RecvMsg(any) error }](),
}

// resourceDepth is through how many structs and collections a resource is found. That reaches
// the body of an *http.Response in a wrapper, or the rows of each *sql.Row in a slice.
const resourceDepth = 2

var holdsResourceByType sync.Map // of reflect.Type to bool

// holdsResource reports whether a result may go on using the context that it was made with.
func holdsResource[T any](result T) bool {
	t := reflect.TypeFor[T]()
	switch t.Kind() {
	case reflect.Pointer, reflect.Struct, reflect.Slice, reflect.Map:
	case reflect.Interface:
		if t = reflect.TypeOf(result); t == nil {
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
	return holds.(bool) && !isNil(result)
}

func typeHoldsResource(t reflect.Type, depth int) bool {
	if slices.ContainsFunc(resourceTypes, t.Implements) {
		return true
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch kind := t.Kind(); {
	case depth == 0:
	case kind == reflect.Slice || kind == reflect.Map:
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

func isNil(result any) bool {
	value := reflect.ValueOf(result)
	return !value.IsValid() || (value.Kind() == reflect.Pointer && value.IsNil())
}

// closeLimit is the time for closing a result that takes a context to do so.
const closeLimit = 5 * time.Second

// discard closes a result that nobody will get. What a result merely contains may be shared, and
// is left to the end of its context.
func discard[T any](c *Command, result T) {
	if holdsResource(result) {
		c.logPanic("breaker: panic in closing a late result", func() { _ = closeResult(result) })
	}
}

func closeResult(result any) error {
	ctx, cancel := context.WithTimeout(context.Background(), closeLimit)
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
	}
	return nil
}
