// Command quickstart calls a flaky dependency through a breaker, and serves its figures.
package main

import (
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/stream"
)

func main() {
	reg := breaker.NewRegistry()
	getUser := reg.Command("GetUser", breaker.Timeout(300*time.Millisecond))

	http.Handle("/hystrix.stream", stream.Handler(reg))
	go func() { log.Fatal(http.ListenAndServe("localhost:8080", nil)) }()

	for range time.Tick(100 * time.Millisecond) {
		user, err := breaker.DoWithFallback(context.Background(), getUser, fetchUser,
			func(context.Context, error) (string, error) { return "guest", nil })
		log.Println(user, err, getUser.State())
	}
}

func fetchUser(context.Context) (string, error) {
	if rand.IntN(100) < 60 {
		return "", errors.New("user service is down")
	}
	return "customer", nil
}
