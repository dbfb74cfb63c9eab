package scenarios

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"text/tabwriter"
	"time"

	"google.golang.org/grpc"
)

const second, minute = time.Second, time.Minute

type scenario struct {
	name string
	run  func(w *world) error
}

// outage is a dependency that is healthy, unless usual is 0, and then stops being so.
func outage(usual time.Duration, who caller, what dependency, opensWithin time.Duration) func(*world) error {
	return func(w *world) error {
		if usual > 0 {
			w.warmUp(usual)
		}
		return w.opensWithin(opensWithin, w.load(30*second, 50, who, what))
	}
}

func healthy(who caller, what dependency) func(*world) error {
	return func(w *world) error { return w.staysClosed(w.load(30*second, 50, who, what)) }
}

func served(who caller, what dependency) func(*world) error {
	return func(w *world) error { return w.servesAll(w.load(15*second, 10, who, what)) }
}

// recovery is an outage that has opened the circuit, and is then over.
func recovery(down dependency, who caller, up dependency, closesWithin time.Duration) func(*world) error {
	return func(w *world) error {
		if err := w.opensWithin(3*second, w.load(3*second, 50, patient, down)); err != nil {
			return err
		}
		w.load(closesWithin, 20, who, up)
		if w.staysClosed(w.load(10*second, 20, who, up)) != nil {
			return errors.New("stays open")
		}
		return nil
	}
}

var outages = []scenario{
	{"refuses connections", outage(20*ms, patient, refuses, 6*second)},
	{"answers 500 to 60% of calls", outage(20*ms, patient, mostly(0.6, answers(500, 20*ms), answers(200, 20*ms)), 15*second)},
	{"fails every call, at one a second", func(w *world) error {
		return w.opensWithin(25*second, w.load(minute, 1, patient, answers(500, 20*ms)))
	}},
	{"fails every call, in a batch of five each minute", func(w *world) error {
		for range 4 {
			w.burst(5, patient, refuses)
			time.Sleep(minute)
		}
		return w.opensWithin(second, w.load(second, 5, patient, refuses))
	}},
	{"hangs", outage(20*ms, patient, hangs, 7*second)},
	{"hangs, and callers' deadlines are 800 ms", outage(20*ms, withDeadline(800*ms), hangs, 7*second)},
	{"hangs, and callers cancel at 800 ms", outage(20*ms, cancelsAfter(800*ms), hangs, 7*second)},
	{"hangs from the start, and callers' deadlines are 200 ms", outage(0, withDeadline(200*ms), hangs, 7*second)},
	{"hangs from the start, and callers cancel at 300 ms", outage(0, cancelsAfter(300*ms), hangs, 15*second)},
	{"hangs from the start, and callers' deadlines are 50 ms", outage(0, withDeadline(50*ms), hangs, 15*second)},
	{"took 100 ms, hangs 90% of calls, and callers leave at 250 ms", outage(100*ms, withDeadline(250*ms), mostly(0.9, hangs, answers(200, 100*ms)), 20*second)},
	{"took 400 ms, hangs, and callers cancel at 800 ms", outage(400*ms, cancelsAfter(800*ms), hangs, 7*second)},
	{"slows to the callers' deadline, and then hangs", func(w *world) error {
		w.load(12*second, 50, withDeadline(800*ms), answers(200, 650*ms))
		return w.opensWithin(15*second, w.load(30*second, 50, withDeadline(800*ms), hangs))
	}},
	{"answers 200, and cuts the body off", outage(20*ms, patient, sends("application/json", 1, ms, io.ErrUnexpectedEOF), 6*second)},
	{"the same, at one call a second", func(w *world) error {
		return w.opensWithin(25*second, w.load(minute, 1, patient, sends("application/json", 1, ms, io.ErrUnexpectedEOF)))
	}},
	{"answers 200, and the body stalls", outage(20*ms, patient, sends("application/json", 1, time.Hour, io.EOF), 12*second)},
	{"the body stalls, and callers' deadlines are 800 ms", outage(20*ms, withDeadline(800*ms), sends("application/json", 1, time.Hour, io.EOF), 7*second)},
	{"stops reading uploads", outage(20*ms, uploads(kilobytes(15)), receives(time.Hour), 7*second)},
	{"answers 429 with a Retry-After of 30 s", func(w *world) error {
		busy := answers(429, 20*ms, "Retry-After", "30")
		if err := w.opensWithin(3*second, w.load(3*second, 50, patient, busy)); err != nil {
			return err
		}
		asked := w.load(25*second, 20, patient, busy)
		w.inFlight.Wait()
		if asked.reached > 0 {
			return errors.New("probes too soon")
		}
		return nil
	}},
	{"recovers after a Retry-After of a day", recovery(answers(503, 20*ms, "Retry-After", "86400"), patient, answers(200, 20*ms), 2*minute)},
	{"recovers, and answers 404", recovery(refuses, patient, answers(404, 20*ms), 6*second)},
	{"recovers, and most callers have 1 ms left", recovery(refuses, mostly(0.9, withDeadline(ms), patient), answers(200, 20*ms), 10*second)},
	{"recovers, and its downloads take 30 s", recovery(refuses, patient, sends("application/zip", 300, 100*ms, io.EOF), 8*second)},
}

var falseAlarms = []scenario{
	{"takes 20 ms, and most callers have 1 ms left", healthy(mostly(0.9, withDeadline(ms), patient), answers(200, 20*ms))},
	{"takes 300 ms, and most callers have 150 ms left", func(w *world) error {
		w.warmUp(300 * ms)
		return healthy(mostly(0.9, withDeadline(150*ms), patient), answers(200, 300*ms))(w)
	}},
	{"the same, a second after a cold start", func(w *world) error {
		hurried := mostly(0.7, withDeadline(150*ms), patient)
		w.load(second, 100, hurried, answers(200, 300*ms))
		return healthy(hurried, answers(200, 300*ms))(w)
	}},
	{"takes 20 ms, and most callers cancel at 10 ms", healthy(mostly(0.9, cancelsAfter(10*ms), patient), answers(200, 20*ms))},
	{"takes 2 or 80 ms, and most callers have 40 ms left", func(w *world) error {
		mixed := mostly(0.3, answers(200, 2*ms), answers(200, 80*ms))
		w.load(12*second, 50, patient, mixed)
		return healthy(mostly(0.8, withDeadline(40*ms), patient), mixed)(w)
	}},
	{"answers 96% 404, 2% 200 and 2% 500", healthy(patient, mostly(0.96, answers(404, 20*ms), mostly(0.5, answers(200, 20*ms), answers(500, 20*ms))))},
	{"fails 30% of calls", func(w *world) error {
		w.warmUp(20 * ms)
		return w.staysClosed(w.load(minute, 100, patient, mostly(0.3, answers(500, 20*ms), answers(200, 20*ms))))
	}},
	{"one reset connection takes 50 calls with it", func(w *world) error {
		w.warmUp(20 * ms)
		w.inFlight.Wait()
		w.burst(50, patient, resetsAfter(10*ms))
		w.inFlight.Wait()
		return w.staysClosed(w.load(5*second, 50, patient, answers(200, 20*ms)))
	}},
	{"gets 30 calls at once against a limit of 10", func(w *world) error {
		w.connect(10)
		var bursts []*tally
		for range 10 {
			bursts = append(bursts, w.burst(30, patient, answers(200, 50*ms)))
			time.Sleep(second)
		}
		return w.staysClosed(bursts...)
	}},
	{"takes 1.5 s to receive each upload", served(uploads(kilobytes(15)), receives(100*ms))},
	{"gets uploads whose source fails", healthy(uploads(func() io.Reader { return iotest.ErrReader(os.ErrPermission) }), receives(ms))},
	{"takes 20 s to send each download", served(patient, sends("application/zip", 100, 200*ms, io.EOF))},
	{"the same, and answers 10% of calls with 500", healthy(patient, mostly(0.9, sends("application/zip", 100, 200*ms, io.EOF), answers(500, 5*ms)))},
	{"sends a line every 200 ms until its callers cancel", func(w *world) error {
		w.warmUp(2 * ms)
		return healthy(cancelsAfter(1150*ms), sends("text/plain", 100, 200*ms, io.EOF))(w)
	}},
	{"sends an event every 20 s", served(patient, sends("text/event-stream", 2, 20*second, io.EOF))},
	{"has 1,024 idle gRPC streams beside a unary method", idleStreams},
}

func kilobytes(n int) func() io.Reader {
	return func() io.Reader { return strings.NewReader(strings.Repeat("x", 1000*n)) }
}

func idleStreams(w *world) error {
	unary, stream := w.interceptors()
	open := func(context.Context, *grpc.StreamDesc, *grpc.ClientConn, string, ...grpc.CallOption) (grpc.ClientStream, error) {
		return struct{ grpc.ClientStream }{}, nil
	}
	for range 1024 {
		if stream != nil {
			if _, err := stream(w.ctx, &grpc.StreamDesc{ServerStreams: true}, nil, "/shop.Orders/Watch", open); err != nil {
				return err
			}
		}
	}
	for range 100 {
		time.Sleep(100 * ms)
		err := unary(w.ctx, "/shop.Orders/Get", nil, nil, nil, func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error { return nil })
		if err != nil {
			return errors.New("refuses the unary method")
		}
	}
	return nil
}

func play(t *testing.T, s scenario, c contender, seed uint64) (wrong error) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{contender: c, ctx: t.Context(), random: rand.New(rand.NewPCG(seed, 0))}
		w.connect(0)
		wrong = s.run(w)
		w.inFlight.Wait()
		time.Sleep(time.Hour) // for abandoned work
	})
	return wrong
}

func TestScenarios(t *testing.T) {
	const seeds = 3
	table, scores := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0), make([]int, len(contenders))
	row := func(first string, cell func(i int) any) {
		for i := range contenders {
			first += fmt.Sprint("\t", cell(i))
		}
		_, _ = fmt.Fprintln(table, first)
	}
	for i, scenarios := range [][]scenario{outages, falseAlarms} {
		row([]string{"AN OUTAGE: THE DEPENDENCY", "NO OUTAGE: THE DEPENDENCY"}[i], func(i int) any { return contenders[i].name })
		for _, s := range scenarios {
			row(s.name, func(i int) any {
				for seed := range uint64(seeds) {
					if wrong := play(t, s, contenders[i], seed); wrong != nil {
						if i == 0 {
							t.Errorf("%s (seed %d): %v", s.name, seed, wrong)
						}
						return wrong
					}
				}
				scores[i]++
				return "right"
			})
		}
	}
	row(fmt.Sprint("RIGHT, OF ", len(outages)+len(falseAlarms)), func(i int) any { return scores[i] })
	if err := table.Flush(); err != nil {
		t.Error(err)
	}
}
