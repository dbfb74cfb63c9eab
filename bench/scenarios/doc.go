// Package scenarios holds, as tests, simulated outages that a breaker must open on and healthy
// situations that it must leave alone. Fusebox must get every one right with no options, and
// gobreaker and failsafe-go are scored beside it. "make scenarios" prints the table.
package scenarios
