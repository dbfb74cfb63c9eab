package stream

import (
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"time"
)

// ResponseError is an HTTP response that is not a stream.
type ResponseError struct {
	Status int
	// MediaType is the Content-Type without its parameters.
	MediaType string
	// Body is the start of the body, on one line.
	Body string
}

func (e *ResponseError) Error() string {
	if e.Status == http.StatusOK {
		return fmt.Sprintf("answered with %s, not an event stream", e.MediaType)
	}
	message := fmt.Sprintf("answered %d %s", e.Status, http.StatusText(e.Status))
	if e.Body != "" && e.MediaType != "text/html" {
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
	start, _ := io.ReadAll(io.LimitReader(response.Body, 200))
	return &ResponseError{response.StatusCode, mediaType, strings.Join(strings.Fields(string(validText(start))), " ")}
}
