// Package wire is what the two encodings of a stream have in common: the limits on what a sender
// may bring, and the checks that keep its figures and names usable. The encodings themselves are in
// the packages hystrix and native, and docs/formats.md describes them.
package wire
