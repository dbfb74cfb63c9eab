// Package stream moves snapshots to and from the wire, as server-sent events.
//
// [Handler] serves a breaker.Registry, or anything else that makes snapshots:
//
//	mux.Handle("/hystrix.stream", stream.Handler(reg))
//
// One endpoint has two encodings. By default it sends Hystrix's events, which Turbine and
// the Hystrix Dashboard read. A [Feed] asks for the native one, which adds histograms, so
// that percentiles stay exact when instances are merged. A Feed also reads what Hystrix,
// Turbine and other emitters send. docs/formats.md describes both encodings.
//
// Every frame is a complete state, so nothing queues for a slow client: it skips to the
// newest frame, delays no other client, and is dropped once a write has been stuck for 10 s.
package stream
