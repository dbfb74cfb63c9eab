package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fusebox/fusebox/breaker"
)

func ExampleDoWithFallback() {
	reg := breaker.NewRegistry()
	getPrice := reg.Command("GetPrice", breaker.Timeout(20*time.Millisecond))

	price, err := breaker.DoWithFallback(context.Background(), getPrice,
		func(context.Context) (int, error) {
			time.Sleep(200 * time.Millisecond) // a dependency that hangs
			return 95, nil
		},
		func(_ context.Context, cause error) (int, error) {
			fmt.Println("using the list price:", cause)
			return 100, nil
		})
	fmt.Println(price, err)
	// Output:
	// using the list price: GetPrice: timed out
	// 100 <nil>
}

func ExampleRegistry_OnStateChange() {
	reg := breaker.NewRegistry()
	reg.OnStateChange(func(c breaker.StateChange) { fmt.Println(c.Command, "is", c.To) })
	charge := reg.Command("Charge", breaker.VolumeThreshold(2))

	for range 3 {
		_, err := breaker.Do(context.Background(), charge, func(context.Context) (string, error) {
			return "", errors.New("connection refused")
		})
		fmt.Println(err, errors.Is(err, breaker.ErrOpen))
	}
	// Output:
	// connection refused false
	// Charge is open
	// connection refused false
	// Charge: circuit open true
}

func ExampleBadRequest() {
	getUser := breaker.NewRegistry().Command("GetUser", breaker.VolumeThreshold(1))
	_, err := breaker.Do(context.Background(), getUser, func(context.Context) (string, error) {
		return "", breaker.BadRequest(errors.New("no such user"))
	})
	fmt.Println(err, getUser.State())
	// Output: no such user closed
}
