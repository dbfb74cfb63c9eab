package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/chromedp/chromedp"

	"github.com/fusebox/fusebox/internal/launch"
)

func startBrowser(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, quit := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.WindowSize(1440, 900),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("enable-precise-memory-info", true), chromedp.Flag("js-flags", "--expose-gc"))...)
	ctx, closeTab := chromedp.NewContext(ctx)
	return ctx, func() {
		closeTab()
		quit()
	}
}

// inPage returns the number that the body of an async function comes to.
func inPage(browser context.Context, body string) (float64, error) {
	return chromedp.Run(browser, chromedp.Evaluate[float64](`(async () => {
		const frame = () => new Promise(requestAnimationFrame), shown = (selector) => document.querySelector(selector)?.textContent;`+body+`})()`,
		chromedp.EvalAwaitPromise))
}

func benchPage(ctx context.Context, r *report) error {
	var c launch.Group
	defer c.Stop()
	dashboard := startDashboard(ctx, &c, fleet{2, 1000, java}.emit(ctx, &c)...)
	browser, quit := startBrowser(ctx)
	defer quit()
	if err := cmp.Or(c.Err, awaitHosts(ctx, dashboard, 2), chromedp.Do(browser, chromedp.Navigate(dashboard.URL()+"/healthz"))); err != nil {
		return err
	}
	r.row("THE PAGE WITH 1,000 COMMANDS", "FIRST FIGURES", "GOAL", "", "FRAMES A SECOND, SCROLLING", "GOAL", "")
	for _, layout := range []string{"cards", "table"} {
		err := chromedp.Do(browser, chromedp.Navigate(dashboard.URL()+"/?layout="+layout))
		first, firstErr := inPage(browser, `while (!shown("#cards [data-field=p50], #rows [data-field=p50]")) await frame(); await frame(); return performance.now()`)
		rate, rateErr := inPage(browser, `await new Promise((resolve) => setTimeout(resolve, 2000));
			let frames = 0;
			for (const start = await frame(); await frame() < start + 6000; frames++) scrollBy(0, 25);
			return scrollY > 0 ? frames / 6 : 0`)
		if err := cmp.Or(err, firstErr, rateErr); err != nil {
			return err
		}
		r.row(layout, nanos(1e6*first), "1 s", r.verdict(first <= 1000), fmt.Sprintf("%.1f", rate), "55", r.verdict(rate >= 55))
	}
	return nil
}
