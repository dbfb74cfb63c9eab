package propfile

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

const (
	// maxPlaceholders bounds the work for one value, which also ends a cycle.
	maxPlaceholders = 100
	maxExpanded     = 1 << 20
)

// Expand fills in each ${NAME} and ${NAME:default} from the environment, or else from another key.
func (f *File) Expand(value string) (string, error) {
	left := maxPlaceholders
	value, err := f.expand(value, &left)
	return strings.TrimSpace(value), err
}

func (f *File) expand(value string, left *int) (string, error) {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(value, "${")
		out.WriteString(before)
		if !found {
			return out.String(), nil
		}
		*left--
		if *left < 0 || out.Len() > maxExpanded {
			return "", fmt.Errorf("its placeholders refer to themselves, or come to more than %d or to more than 1 MB", maxPlaceholders)
		}
		end := closingBrace(rest)
		if end < 0 {
			return "", errors.New("a ${ has no closing }")
		}
		name, fallback, hasFallback := strings.Cut(rest[:end], ":")
		replacement, known := f.lookUp(name)
		if !known && !hasFallback {
			return "", fmt.Errorf("${%s} is neither in the environment nor in the file; set it, or write ${%[1]s:default}", name)
		} else if !known {
			replacement = fallback
		}
		replacement, err := f.expand(replacement, left)
		if err != nil {
			return "", err
		}
		out.WriteString(replacement)
		value = rest[end+1:]
	}
}

func closingBrace(text string) int {
	depth := 0
	for i, c := range text {
		switch c {
		case '{':
			depth++
		case '}':
			depth--
			if depth < 0 {
				return i
			}
		}
	}
	return -1
}

var toVariable = strings.NewReplacer(".", "_", "-", "_")

func (f *File) lookUp(name string) (string, bool) {
	for _, variable := range []string{name, strings.ToUpper(toVariable.Replace(name))} {
		if value, set := os.LookupEnv(variable); set {
			return value, true
		}
	}
	value, found := f.byKey[Relax(name)]
	return value, found
}
