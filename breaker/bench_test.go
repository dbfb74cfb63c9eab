package breaker_test

import (
	"context"
	"testing"
	"time"

	"github.com/fusebox/fusebox/breaker"
)

func BenchmarkDo(b *testing.B) {
	readDone := func(ctx context.Context) (string, error) {
		ctx.Done()
		return "fresh", nil
	}
	for _, c := range []struct {
		name     string
		options  []breaker.Option
		fn       work
		fallback fallback
	}{
		{"inline without a timeout", with(breaker.Inline(), breaker.Timeout(0)), succeed, nil},
		{"inline", with(breaker.Inline()), succeed, nil},
		{"inline reading Done", with(breaker.Inline()), readDone, nil},
		{"inline failing", with(breaker.Inline(), breaker.ForceClosed(true)), fail, nil},
		{"default", nil, succeed, nil},
		{"default reading Done", nil, readDone, nil},
		{"open", with(breaker.SleepWindow(time.Hour)), fail, nil},
		{"open with a fallback", with(breaker.SleepWindow(time.Hour)), fail, useCopy},
	} {
		b.Run(c.name, func(b *testing.B) {
			command := breaker.NewRegistry().Command("Get", c.options...)
			b.ReportAllocs()
			for b.Loop() {
				_, _ = breaker.DoWithFallback(context.Background(), command, c.fn, c.fallback)
			}
		})
	}
}

func BenchmarkRecord(b *testing.B) {
	command := breaker.NewRegistry().Command("Get")
	b.ReportAllocs()
	for b.Loop() {
		command.Record(20*ms, nil)
	}
}
