package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"time"
)

// cycle is how often the backend's troubles repeat.
const cycle = time.Minute

// behaviour is how one of the backend's services is doing.
type behaviour struct {
	median      time.Duration
	failureRate float64
}

// behaviourAt is the script of the demo.
func behaviourAt(elapsed time.Duration, zone, service string) behaviour {
	between := func(from, to time.Duration) bool { return elapsed%cycle >= from && elapsed%cycle < to }
	switch {
	case service == "charge" && zone == "zone-c" && between(5*time.Second, 30*time.Second):
		return behaviour{30 * time.Millisecond, 1} // payments fail in one zone
	case service == "charge":
		return behaviour{80 * time.Millisecond, 0.005}
	case service == "recommend" && between(20*time.Second, 40*time.Second):
		return behaviour{400 * time.Millisecond, 0} // recommendations are slow everywhere
	case service == "recommend":
		return behaviour{35 * time.Millisecond, 0}
	case service == "stock":
		return behaviour{4 * time.Millisecond, 0.03}
	}
	return behaviour{12 * time.Millisecond, 0}
}

// newBackend returns the dependency that the shops call.
func newBackend() http.Handler {
	start := time.Now()
	mux := http.NewServeMux()
	mux.HandleFunc("/{zone}/{service}/{id}", func(w http.ResponseWriter, r *http.Request) {
		b := behaviourAt(time.Since(start), r.PathValue("zone"), r.PathValue("service"))
		select {
		case <-r.Context().Done():
			return
		case <-time.After(time.Duration(float64(b.median) * math.Exp(rand.NormFloat64()/2))):
		}
		switch {
		case rand.Float64() < b.failureRate:
			http.Error(w, "something broke", http.StatusInternalServerError)
		case r.PathValue("id") == "0":
			http.NotFound(w, r)
		default:
			_, _ = fmt.Fprint(w, "ok")
		}
	})
	return mux
}
