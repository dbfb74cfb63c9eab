package e2e

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/internal/testkit"
)

// page is a tab in a Chromium of its own.
type page struct {
	*testing.T
	ctx context.Context
}

func open(t *testing.T, url string) *page {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testkit.Program(t, "chromium", "chromium-browser", "google-chrome")),
		chromedp.WindowSize(1400, 1000), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(stop)
	ctx, quit := chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(quit)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	p := &page{t, ctx}
	p.do(chromedp.Navigate(url))
	return p
}

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	require.NoError(p, chromedp.Do(p.ctx, steps...))
}

func evaluate[T any](t require.TestingT, p *page, script string) T {
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	require.NoError(t, err)
	return value
}

// texts returns the text of each visible element that matches, with white space folded.
func (p *page) texts(t require.TestingT, selector string) []string {
	return evaluate[[]string](t, p, fmt.Sprintf(
		`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.textContent.replace(/\s+/g, " ").trim())`, selector))
}

// shows waits until the visible elements that match have exactly these texts.
func (p *page) shows(selector string, want ...string) {
	p.Helper()
	testkit.Eventually(p, func(t *assert.CollectT) { assert.Equal(t, append([]string{}, want...), p.texts(t, selector), selector) })
}

// says waits until the visible elements that match have some words between them.
func (p *page) says(selector, words string) {
	p.Helper()
	testkit.Eventually(p, func(t *assert.CollectT) { assert.Contains(t, fmt.Sprint(p.texts(t, selector)), words, selector) })
}
