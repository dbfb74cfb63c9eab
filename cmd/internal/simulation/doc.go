// Package simulation has only tests. They run services, turbines and a dashboard's history together in a
// synctest bubble, break things, and compare what history has with the calls that were made.
//
// The seeds fix the calls and the faults. To try more of them:
//
//	go test ./cmd/internal/simulation -seeds 20 -timeout 30m
package simulation
