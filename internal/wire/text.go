package wire

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// ValidText keeps bytes that are not UTF-8 out of everything that we write.
func ValidText(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	return bytes.ToValidUTF8(text, []byte("\uFFFD"))
}

// SetText stores valid text, and allocates only when it differs from what is there.
func SetText(into *string, text []byte) {
	if *into != string(text) {
		*into = string(ValidText(text))
	}
}

var errTrailingText = errors.New("text after the JSON object")

// ExpectEnd returns an error if a decoder has more to read.
func ExpectEnd(d *jx.Decoder) error {
	if err := d.Skip(); !errors.Is(err, io.EOF) {
		return errTrailingText
	}
	return nil
}

// Cause returns the error that the JSON library has wrapped once for each object and list around it.
func Cause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
