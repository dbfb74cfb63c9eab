package config

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/fusebox/fusebox/internal/propfile"
)

const defaultName = "default"

// key is a valid hystrix.* key.
type key struct {
	name     string
	property *property
}

// bySuffix is keyed by kind and suffix, relaxed. words is every segment of a suffix.
var bySuffix, suffixWords = func() (map[string]*property, []string) {
	index := map[string]*property{}
	words := []string{}
	for i, p := range knownProperties {
		index[p.kind+"."+propfile.Relax(p.suffix)] = &knownProperties[i]
		words = append(words, strings.Split(propfile.Relax(p.suffix), ".")...)
	}
	slices.Sort(words)
	return index, slices.Compact(words)
}()

const maxSuffixSegments = 4

// parseKey reads what follows "hystrix.". A name may hold dots, so the property is matched from the right.
func parseKey(rest string) (key, bool) {
	segments := strings.Split(withoutBrackets(rest), ".")
	// The suffix starts after the kind and at least one segment of the name.
	for start := max(2, len(segments)-maxSuffixSegments); start < len(segments); start++ {
		p := bySuffix[propfile.Relax(segments[0]+"."+strings.Join(segments[start:], "."))]
		name := strings.Join(segments[1:start], ".")
		if p == nil || name == "" || isMisindented(segments[1:start]) {
			continue
		}
		if strings.EqualFold(name, defaultName) {
			name = defaultName
		}
		return key{name, p}, true
	}
	return key{}, false
}

// withoutBrackets removes the brackets that Spring allows around a name, with or without a dot
// before them: "command[a.b].x" becomes "command.a.b.x".
func withoutBrackets(rest string) string {
	kind, name, found := strings.Cut(rest, "[")
	kind = strings.TrimSuffix(kind, ".")
	end := strings.LastIndex(name, "].")
	if !found || strings.Contains(kind, ".") || end < 0 {
		return rest
	}
	return kind + "." + name[:end] + name[end+1:]
}

// isMisindented spots a property that slid under another, and would pass for part of the name.
func isMisindented(name []string) bool {
	last := propfile.Relax(name[len(name)-1])
	return len(name) > 1 && (strings.EqualFold(name[0], defaultName) && slices.Contains(suffixWords, last) ||
		slices.Contains([]string{"execution", "isolation", "circuitbreaker", "rollingstats", defaultName}, last))
}

func isKind(segment string) bool { return slices.Contains([]string{command, pool, collapser}, segment) }

// isHeading reports whether a key without a value is only a heading with nothing under it yet.
func isHeading(rest string) bool {
	segments := strings.Split(propfile.Relax(rest), ".")
	return rest == "" || isKind(segments[0]) && (len(segments) <= 2 || slices.Contains(suffixWords, segments[len(segments)-1]))
}

func explainUnknown(rest, value string) string {
	key, _, found := strings.Cut(value, "=")
	if found && strings.Contains(key, ".") {
		return `is not a Hystrix setting; in a .properties file, write a space or colon in a key as "\ " or "\:"`
	}
	return "is not a Hystrix setting; did you mean " + printable(nearestKey(rest)) + "?"
}

func nearestKey(rest string) string {
	const longestWorthComparing = 300
	var kind string
	var name, suffix []string
	segments := strings.Split(rest[max(0, len(rest)-longestWorthComparing):], ".")
	for i, segment := range segments {
		word := propfile.Relax(segment)
		nearestKind, distance := nearest(word, command, pool, collapser)
		switch {
		case distance <= 2 && (i == 0 || distance == 0):
			kind = nearestKind
		case len(suffix) > 0 || i == len(segments)-1 || isNearAWord(word):
			suffix = append(suffix, word)
		default:
			name = append(name, segment)
		}
	}
	best, lowest := &knownProperties[0], math.MaxInt
	for i := range knownProperties {
		cost := knownProperties[i].distanceFrom(kind, suffix)
		if cost < lowest {
			best, lowest = &knownProperties[i], cost
		}
	}
	return "hystrix." + best.kind + "." + cmp.Or(strings.Join(slices.Compact(name), "."), defaultName) + "." + best.suffix
}

func isNearAWord(word string) bool {
	_, distance := nearest(word, suffixWords...)
	return distance <= len(word)/6
}

// distanceFrom compares segment by segment, so that a level left out costs less than a wrong word.
func (p *property) distanceFrom(kind string, written []string) (cost int) {
	own := strings.Split(propfile.Relax(p.suffix), ".")
	unused := slices.Clone(own)
	for i, word := range written {
		match, distance := nearest(word, own...)
		if i == len(written)-1 {
			match = own[len(own)-1]
			// A unit that is left out, as in sleepWindow, is as near as a slip of one letter.
			distance = 3 * levenshtein.ComputeDistance(word, match)
			if len(word) >= len("timeout") && strings.HasPrefix(match, word) {
				distance = min(distance, 3)
			}
		}
		cost += distance
		unused = slices.DeleteFunc(unused, func(w string) bool { return w == match })
	}
	if p.kind != kind {
		cost++
	}
	return cost + len(unused)
}

func nearest(word string, candidates ...string) (best string, distance int) {
	distance = math.MaxInt
	for _, candidate := range candidates {
		d := levenshtein.ComputeDistance(word, candidate)
		if d < distance {
			best, distance = candidate, d
		}
	}
	return best, distance
}
