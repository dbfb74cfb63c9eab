package config

import (
	"slices"
	"strings"

	"github.com/fusebox/fusebox/internal/propfile"
)

const defaultName = "default"

// key is a valid hystrix.* key.
type key struct {
	name     string
	property *property
}

// bySuffix finds a property by its kind and suffix, in the relaxed spelling that ignores case and
// dashes. suffixWords holds every segment that occurs in a suffix.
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

// isMisindented spots a YAML property that was indented under another one by mistake. The outer
// property's segments would otherwise be taken as part of the command's name.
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
