package stream

import (
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"
	"regexp"
	"strings"
	"time"
	"unicode"
)

// ResponseError is an HTTP response that is not a stream.
type ResponseError struct {
	Status int
	// Body is the start of the body, on one line and without markup.
	Body string
}

func (e *ResponseError) Error() string {
	if e.Status == http.StatusOK {
		return "answered with an HTML page, not an event stream"
	}
	message := fmt.Sprintf("answered %d %s", e.Status, http.StatusText(e.Status))
	// A 503 says why, as when Hystrix is out of connections. Other bodies may repeat the request, secrets included.
	if e.Body != "" && e.Status == http.StatusServiceUnavailable {
		message += ": " + e.Body
	}
	return message
}

// Follow connects to a stream, asks for the native encoding, and reads whatever comes as
// [Feed.Read] does, until the stream or ctx ends. The client must have no overall Timeout.
func (f *Feed) Follow(ctx context.Context, client *http.Client, url string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", "text/event-stream, */*")
	// Compressing middleware tends to hold events back.
	request.Header.Set("Accept-Encoding", "identity")
	request.Header.Set(encodingHeader, nativeEncoding)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()

	// Some emitters send a wrong Content-Type or none, so only a web page is refused by it.
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	if response.StatusCode == http.StatusOK && mediaType != "text/html" {
		return f.Read(response.Body)
	}
	defer time.AfterFunc(time.Second, cancel).Stop()
	return &ResponseError{response.StatusCode, startOf(response.Body)}
}

var markup = regexp.MustCompile(`(?is)<style.*?(</style>|$)|<[^>]*(>|$)`)

func startOf(body io.Reader) string {
	start, _ := io.ReadAll(io.LimitReader(body, 4096))
	text := []rune(strings.Join(strings.Fields(markup.ReplaceAllString(string(start), " ")), " "))
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return -1
		}
		return r
	}, string(text[:min(len(text), 200)]))
}
