package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	"github.com/fusebox/fusebox/internal/launch"
	"github.com/fusebox/fusebox/internal/wait"
)

// misbehave answers with a source that passes a limit, or with a healthy one.
func misbehave(w http.ResponseWriter, r *http.Request) {
	event := func(name string, successes int) string {
		return fmt.Sprintf(`data: {"type":"HystrixCommand","name":%q,"rollingCountSuccess":%d}`+"\n\n", name, successes)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for i := 0; ; i++ {
		text, pause := event("Get", 42), 100*time.Millisecond
		switch r.URL.Path {
		case "/endless":
			text, pause = strings.Repeat("x", 1<<16), 0
		case "/names":
			text, pause = event(fmt.Sprint("name", i%2_000_000), 1), 0
		case "/nested":
			text = "data: " + strings.Repeat("[", 1e6) + "\n\n"
		case "/absurd":
			text = event("Get", -5) + event("Get", 1e18)
		}
		if _, err := io.WriteString(w, text); err != nil || (pause > 0 && (http.NewResponseController(w).Flush() != nil || !wait.For(r.Context(), pause))) {
			return
		}
	}
}

func benchAbuse(ctx context.Context, r *report) error {
	sources := httptest.NewServer(http.HandlerFunc(misbehave))
	defer sources.Close()
	var c launch.Group
	defer c.Stop()
	dashboard := startDashboard(ctx, &c, sources.URL+"/healthy", sources.URL+"/endless", sources.URL+"/names", sources.URL+"/nested", sources.URL+"/absurd")
	exact, looks := 0, 0
	for time.Sleep(warmUp); looks < 100 && c.Err == nil; looks++ {
		var reply struct{ Commands []commandReply }
		c.Err = getJSON(ctx, dashboard.URL()+"/api/v1/clusters/default/commands", &reply)
		if slices.ContainsFunc(reply.Commands,
			func(c commandReply) bool { return c.Name == "Get" && c.Calls == 42 }) {
			exact++
		}
		time.Sleep(200 * time.Millisecond)
	}
	if c.Err != nil {
		return c.Err
	}
	peak, err := peakMemory(dashboard.Process.Pid)
	r.row("BESIDE FOUR SOURCES THAT MISBEHAVE", "EXACT", "PEAK MEMORY", "GOAL", "")
	r.row("a healthy source's figures", fmt.Sprint(exact, " of ", looks), fmt.Sprintf("%.0f MB", peak/1e6), "300 MB", r.verdict(exact == looks && peak <= 300e6))
	return cmp.Or(err, ctx.Err())
}
