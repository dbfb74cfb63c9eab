package wire

import (
	"io"
	"regexp"
	"strings"
	"unicode"
)

var markup = regexp.MustCompile(`(?is)<style.*?(</style>|$)|<[^>]*(>|$)`)

// Excerpt returns the start of a reply that is not a stream, on one line and without markup, for a message.
func Excerpt(body io.Reader) string {
	start, _ := io.ReadAll(io.LimitReader(body, 4096))
	text := []rune(strings.Join(strings.Fields(markup.ReplaceAllString(string(start), " ")), " "))
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return -1
		}
		return r
	}, string(text[:min(len(text), 200)]))
}
