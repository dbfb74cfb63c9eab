// Package propfile reads settings files as Spring and Archaius do: YAML or .properties, as one
// flat list of keys, with profiles and ${...} placeholders.
package propfile

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/magiconair/properties"
)

// Entry is one setting. An item of a list has a key that ends in [0], [1] and so on.
type Entry struct {
	// Value is as written, placeholders included: see [File.Expand].
	Key, Value string
}

// File is the entries of the documents that apply, in order. A later one overrides an earlier.
type File struct {
	Entries []Entry
	byKey   map[string]string
}

// Parse reads a file's text, in the format that its name gives. With no profiles given, the
// active ones come from SPRING_PROFILES_ACTIVE or the file itself.
func Parse(name, text string, profiles []string) (*File, error) {
	var documents [][]Entry
	var err error
	switch strings.ToLower(filepath.Ext(name)) {
	case ".properties":
		documents, err = parseProperties(text)
	case ".yml", ".yaml":
		documents, err = parseDocuments(text, false)
	default:
		return nil, fmt.Errorf("%s: the name must end in .yml, .yaml or .properties, to tell the format", name)
	}
	if err == nil {
		documents, err = activeDocuments(documents, profiles)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return newFile(documents...), nil
}

func newFile(documents ...[]Entry) *File {
	f := &File{byKey: map[string]string{}}
	for _, document := range documents {
		f.Entries = append(f.Entries, document...)
	}
	// An item can be read by its own key, and its list by theirs without the index.
	for _, e := range slices.Concat(f.Entries, f.JoinedEntries()) {
		f.byKey[Relax(e.Key)] = e.Value
	}
	return f
}

// JoinedEntries returns the entries with each list as one, which to Spring is its items joined by commas.
func (f *File) JoinedEntries() []Entry {
	joined := make([]Entry, 0, len(f.Entries))
	places := map[string]int{}
	for _, e := range f.Entries {
		at := strings.LastIndexByte(e.Key, '[')
		if at < 0 || !itemIndex.MatchString(e.Key[at+1:]) {
			joined = append(joined, e)
			continue
		}
		list := e.Key[:at]
		if place, begun := places[Relax(list)]; begun && e.Key[at:] != "[0]" {
			joined[place].Value += "," + e.Value
			continue
		}
		places[Relax(list)] = len(joined)
		joined = append(joined, Entry{list, e.Value})
	}
	return joined
}

// itemIndex stops at 999, which keeps the joining of a long list from taking quadratic time.
var itemIndex = regexp.MustCompile(`^\d{1,3}]$`)

var separators = strings.NewReplacer("-", "", "_", "")

// Relax gives one form to the spellings of a key that Spring takes as equal, such as
// camelCase and kebab-case.
func Relax(key string) string { return separators.Replace(strings.ToLower(key)) }

// Get returns a key's value with its placeholders filled in, and whether the file has the key.
func (f *File) Get(key string) (value string, found bool, err error) {
	value, found = f.byKey[Relax(key)]
	if found {
		value, err = f.Expand(value)
		if err != nil {
			err = fmt.Errorf("%s: %w", key, err)
		}
	}
	return value, found, err
}

// SplitList returns the items of a value with commas.
func SplitList(value string) (items []string) {
	for item := range strings.SplitSeq(value, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

var documentBreak = regexp.MustCompile(`(?m)^[#!]---[ \t]*$`)

func parseProperties(text string) (documents [][]Entry, err error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	for _, part := range documentBreak.Split(text, -1) {
		// The library takes a last line that has only a key for an error.
		loaded, err := loader.LoadBytes([]byte(part + "\n"))
		if err != nil {
			return nil, err
		}
		var entries []Entry
		for _, key := range loaded.Keys() {
			value, _ := loaded.Get(key)
			entries = append(entries, Entry{key, strings.TrimSpace(value)})
		}
		documents = append(documents, entries)
	}
	return documents, nil
}
