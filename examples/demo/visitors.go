package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// sendVisitors loads a shop with 10 to 50 requests a second, in waves, until ctx ends.
func sendVisitors(ctx context.Context, shop string) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: 5 * time.Second}
	defer client.CloseIdleConnections()
	var visits sync.WaitGroup
	defer visits.Wait()
	start := time.Now()
	for {
		perSecond := 30 + 20*math.Sin(2*math.Pi*time.Since(start).Seconds()/45)
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Duration(rand.ExpFloat64() / perSecond * float64(time.Second))):
		}
		method, path := http.MethodGet, fmt.Sprintf("/products/%d", rand.IntN(50))
		if rand.IntN(4) == 0 {
			method, path = http.MethodPost, "/checkout"
		}
		visits.Go(func() { visit(ctx, client, method, "http://"+shop+path) })
	}
}

// visit ignores the outcome: showing failures is the dashboard's job.
func visit(ctx context.Context, client *http.Client, method, url string) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return
	}
	response, err := client.Do(request)
	if err != nil {
		return
	}
	_, _ = io.Copy(io.Discard, response.Body)
	_ = response.Body.Close()
}
