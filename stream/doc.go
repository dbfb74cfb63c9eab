// Package stream is what a service embeds to be seen by a turbine or a dashboard.
//
// [Handler] serves a breaker.Registry as server-sent events:
//
//	mux.Handle("/hystrix.stream", stream.Handler(reg))
//
// A service that the turbine cannot reach uses [Push] instead, or package natspush.
//
// One endpoint has two encodings. By default it sends Hystrix's events, which Netflix's Turbine and
// the Hystrix Dashboard read. Fusebox's programs ask for the native one, which carries each call once with
// its latency, so that counts and percentiles stay exact when instances are merged. docs/formats.md
// describes both.
//
// Nothing queues for a slow client: it skips to the newest frame, delays no other client, and is dropped
// once a write has been stuck for 10 s. In the native encoding it is then sent the calls that it has
// missed, as far as they are within the last minute.
package stream
