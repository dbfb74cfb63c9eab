package propfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	maxDepth = 64
	// Aliases and nesting let a small file stand for a vast one. Flattened, it may be this many
	// times its size, or this many bytes.
	maxGrowth    = 16
	smallestRoom = 1 << 20
)

// flattener turns YAML into entries. It works on nodes so that a value stays as it was written.
type flattener struct {
	entries []Entry
	room    int
}

func parseDocuments(text string, allowList bool) (documents [][]Entry, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	f := flattener{room: max(smallestRoom, maxGrowth*len(text))}
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, withHint(err)
		}
		for _, root := range document.Content {
			if root.Kind != yaml.MappingNode && root.Tag != "!!null" && !allowList {
				return nil, fmt.Errorf("line %d: expected keys and values, as in \"key: value\"", root.Line)
			}
			if err := f.walk("", root, 0); err != nil {
				return nil, err
			}
		}
		documents, f.entries = append(documents, f.entries), nil
	}
}

func withHint(err error) error {
	if strings.Contains(err.Error(), "cannot start any token") {
		return fmt.Errorf("%w; indent with spaces and not tabs, and put quotes around a value that starts with @, %% or `", err)
	}
	return err
}

// DecodeYAML fills in a struct or a list from a file's one document. An unknown key is an error.
func DecodeYAML(text string, into any) error {
	// This applies the limits on aliases and nesting.
	documents, err := parseDocuments(text, true)
	if err != nil || len(documents) == 0 {
		return err
	}
	if slices.ContainsFunc(documents[1:], func(entries []Entry) bool { return len(entries) > 0 }) {
		return errors.New("has several documents; remove the --- between them")
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(into); err != nil {
		message := quotedValue.ReplaceAllString(goType.ReplaceAllString(err.Error(), " is not a setting here"), "")
		return errors.New(strings.Join(strings.Fields(plainWords.Replace(message)), " "))
	}
	return nil
}

var (
	plainWords = strings.NewReplacer("yaml: construct errors:", "", "cannot construct", "found", "!!str", "text", "!!map", "a mapping",
		"!!seq", "a list", "!!int", "a number", " into ", " in place of ", "time.Duration", "a duration such as 10s")
	goType = regexp.MustCompile(` not found in type [^\n;]*`)
	// The library quotes the start of a value that has the wrong type, which may be a secret.
	quotedValue = regexp.MustCompile(" `[^`]*`")
)

func (f *flattener) walk(key string, node *yaml.Node, depth int) error {
	f.room -= 1 + len(key) + len(node.Value)
	if f.room < 0 {
		return fmt.Errorf("line %d: aliases or nesting make the file over %d times its size", node.Line, maxGrowth)
	}
	if depth > maxDepth {
		return fmt.Errorf("line %d: nested more than %d deep", node.Line, maxDepth)
	}
	switch node.Kind {
	case yaml.AliasNode:
		return f.walk(key, node.Alias, depth+1)
	case yaml.MappingNode:
		return f.walkMapping(key, node.Content, depth+1)
	case yaml.SequenceNode:
		// As in Spring, an empty list is an empty value, so that it can replace a default.
		if len(node.Content) == 0 && key != "" {
			f.entries = append(f.entries, Entry{Key: key})
		}
		for i, item := range node.Content {
			if err := f.walk(fmt.Sprintf("%s[%d]", key, i), item, depth+1); err != nil {
				return err
			}
		}
	default:
		if node.Tag == "!!null" {
			node.Value = ""
		}
		if key != "" {
			f.entries = append(f.entries, Entry{key, strings.TrimSpace(node.Value)})
		}
	}
	return nil
}

func (f *flattener) walkMapping(key string, pairs []*yaml.Node, depth int) error {
	// What "<<" brings in comes first, so that the mapping's own keys override it.
	for i := 0; i+1 < len(pairs); i += 2 {
		if pairs[i].Value != "<<" {
			continue
		}
		sources := pairs[i+1 : i+2]
		if pairs[i+1].Kind == yaml.SequenceNode {
			sources = pairs[i+1].Content
		}
		for j := range sources {
			if err := f.walk(key, sources[len(sources)-1-j], depth); err != nil {
				return err
			}
		}
	}
	for i := 0; i+1 < len(pairs); i += 2 {
		name := pairs[i].Value
		if name == "<<" {
			continue
		}
		if key != "" {
			name = key + "." + name
		}
		if err := f.walk(name, pairs[i+1], depth); err != nil {
			return err
		}
	}
	return nil
}
