package scenarios

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"
)

const ms = time.Millisecond

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A dependency answers a request. Its chance is the same for every contender.
type dependency func(r *http.Request, chance float64) (*http.Response, error)

// A caller prepares a request, and returns the function that ends its context.
type caller func(r *http.Request, chance float64) (*http.Request, context.CancelFunc)

// world is one contender between some callers and a dependency, on a simulated clock.
type world struct {
	contender
	ctx      context.Context
	client   http.RoundTripper
	random   *rand.Rand
	inFlight sync.WaitGroup
}

// tally is what came of the calls that began during one stretch of time.
type tally struct {
	mu                             sync.Mutex
	calls, reached, served, opened int
	// firstOpen and firstServed count from the start of the stretch.
	firstOpen, firstServed time.Duration
}

type requestKey struct{}

func (w *world) connect(limit int) {
	w.client = w.transport(roundTrip(func(r *http.Request) (*http.Response, error) {
		return r.Context().Value(requestKey{}).(roundTrip)(r)
	}), limit)
}

// load makes calls at random times for a while, and waits for none of them.
func (w *world) load(length time.Duration, perSecond float64, who caller, what dependency) *tally {
	t, start := new(tally), time.Now()
	for time.Since(start) < length {
		w.call(t, start, who, what)
		time.Sleep(time.Duration((0.5 + w.random.Float64()) * float64(time.Second) / perSecond))
	}
	return t
}

func (w *world) burst(calls int, who caller, what dependency) *tally {
	t := new(tally)
	for range calls {
		w.call(t, time.Now(), who, what)
	}
	return t
}

func (w *world) call(t *tally, start time.Time, who caller, what dependency) {
	callersChance, dependencysChance, at := w.random.Float64(), w.random.Float64(), time.Since(start)
	w.inFlight.Go(func() {
		answer := roundTrip(func(r *http.Request) (*http.Response, error) {
			t.add(&t.reached, nil, 0)
			return what(r, dependencysChance)
		})
		// Even a patient caller has a limit, or a contender that never ends a call would end the test.
		ctx, stop := context.WithTimeout(context.WithValue(w.ctx, requestKey{}, answer), time.Minute)
		defer stop()
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://dependency/", nil)
		request, cancel := who(request, callersChance)
		defer cancel()
		response, err := w.client.RoundTrip(request)
		if err == nil {
			_, err = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
		t.add(&t.calls, nil, 0)
		if isOpen(err) {
			t.add(&t.opened, &t.firstOpen, at)
		} else if err == nil && !failingStatus(response) {
			t.add(&t.served, &t.firstServed, at)
		}
	})
}

func (t *tally) add(count *int, first *time.Duration, at time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if first != nil && (*count == 0 || at < *first) {
		*first = at
	}
	*count++
}

func (w *world) warmUp(latency time.Duration) {
	w.load(12*time.Second, 50, patient, answers(200, latency))
}

// These wait for every call, and say what is wrong.

func (w *world) opensWithin(limit time.Duration, t *tally) error {
	w.inFlight.Wait()
	switch {
	case t.opened == 0:
		return errors.New("never opens")
	case t.firstOpen > limit:
		return fmt.Errorf("opens after %s", t.firstOpen.Round(time.Second))
	}
	return nil
}

func (w *world) staysClosed(tallies ...*tally) error {
	w.inFlight.Wait()
	for _, t := range tallies {
		if t.opened > 0 {
			return errors.New("opens")
		}
	}
	return nil
}

func (w *world) servesAll(t *tally) error {
	if err := w.staysClosed(t); err != nil || t.served == t.calls {
		return err
	}
	return errors.New("cuts it off")
}

// Callers

func patient(r *http.Request, _ float64) (*http.Request, context.CancelFunc) { return r, func() {} }

func withDeadline(d time.Duration) caller {
	return func(r *http.Request, _ float64) (*http.Request, context.CancelFunc) {
		ctx, cancel := context.WithTimeout(r.Context(), d)
		return r.WithContext(ctx), cancel
	}
}

func cancelsAfter(d time.Duration) caller {
	return func(r *http.Request, _ float64) (*http.Request, context.CancelFunc) {
		ctx, cancel := context.WithCancel(r.Context())
		time.AfterFunc(d, cancel)
		return r.WithContext(ctx), cancel
	}
}

func uploads(body func() io.Reader) caller {
	return func(r *http.Request, _ float64) (*http.Request, context.CancelFunc) {
		r.Method, r.Body, r.ContentLength = http.MethodPost, io.NopCloser(body()), -1
		return r, func() {}
	}
}

// mostly is the first of two callers, or of two dependencies, for a share of the calls.
func mostly[F ~func(*http.Request, float64) (A, B), A, B any](share float64, usual, other F) F {
	return func(r *http.Request, chance float64) (A, B) {
		if chance < share {
			return usual(r, chance/share)
		}
		return other(r, (chance-share)/(1-share))
	}
}

// Dependencies

func wait(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func respond(status int, body io.Reader) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, ContentLength: -1, Body: io.NopCloser(body)}
}

// answers takes from 0.8 to 1.2 times its latency.
func answers(status int, latency time.Duration, header ...string) dependency {
	return func(r *http.Request, chance float64) (*http.Response, error) {
		if err := wait(r.Context(), time.Duration(float64(latency)*(0.8+0.4*chance))); err != nil {
			return nil, err
		}
		response := respond(status, strings.NewReader("text"))
		if header != nil {
			response.Header.Set(header[0], header[1])
		}
		return response, nil
	}
}

func hangs(r *http.Request, _ float64) (*http.Response, error) {
	return nil, wait(r.Context(), time.Hour)
}

func refuses(*http.Request, float64) (*http.Response, error) { return nil, syscall.ECONNREFUSED }

func resetsAfter(d time.Duration) dependency {
	return func(r *http.Request, _ float64) (*http.Response, error) {
		return nil, errors.Join(wait(r.Context(), d), syscall.ECONNRESET)
	}
}

type reader func(p []byte) (int, error)

func (f reader) Read(p []byte) (int, error) { return f(p) }

// sends answers at once, and then sends some pieces of body with a gap before each, and an ending.
func sends(contentType string, pieces int, gap time.Duration, ending error) dependency {
	return func(r *http.Request, _ float64) (*http.Response, error) {
		left := pieces
		response := respond(200, reader(func([]byte) (int, error) {
			if left == 0 {
				return 0, ending
			}
			left--
			return 1, wait(r.Context(), gap)
		}))
		response.Header.Set("Content-Type", contentType)
		return response, wait(r.Context(), 5*ms)
	}
}

// receives reads a kilobyte of the request's body at a time, with a gap before each.
func receives(gap time.Duration) dependency {
	return func(r *http.Request, _ float64) (*http.Response, error) {
		for {
			if err := wait(r.Context(), gap); err != nil {
				return nil, err
			}
			if _, err := io.CopyN(io.Discard, r.Body, 1000); errors.Is(err, io.EOF) {
				return respond(200, strings.NewReader("")), nil
			} else if err != nil {
				return nil, err
			}
		}
	}
}
