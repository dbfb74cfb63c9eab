package source

import (
	"context"
	"fmt"
	"mime"
	"net/http"
	"time"

	"github.com/fusebox/fusebox/cmd/internal/feed"
	"github.com/fusebox/fusebox/internal/wire"
	"github.com/fusebox/fusebox/internal/wire/native"
	"github.com/fusebox/fusebox/metrics"
)

// responseError is an HTTP response that is not a stream.
type responseError struct {
	Status int
	// Body is the start of the body, on one line and without markup.
	Body string
}

func (e *responseError) Error() string {
	if e.Status == http.StatusOK {
		return "answered with an HTML page, not an event stream; a login page or a wrong path does that"
	}
	message := fmt.Sprintf("answered %d %s", e.Status, http.StatusText(e.Status))
	// A 503 says why, as when Hystrix is out of connections. Other bodies may repeat the request, secrets included.
	if e.Body != "" && e.Status == http.StatusServiceUnavailable {
		message += ": " + e.Body
	}
	return message + adviceByStatus[e.Status]
}

var adviceByStatus = map[int]string{
	http.StatusUnauthorized: "; give its credentials in the URL, or under auth in the settings file",
	http.StatusForbidden:    "; check its credentials",
	http.StatusNotFound:     "; the path is usually /hystrix.stream, or /actuator/hystrix.stream for Spring Boot 2",
}

// readStream connects to a stream, asks for the native encoding from some position on, and reads whatever
// comes into a feed, until the stream or ctx ends. The client must have no overall Timeout.
func readStream(ctx context.Context, client *http.Client, url string, since metrics.Position, backlog string, into *feed.Feed) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", "text/event-stream, */*")
	// Compressing middleware tends to hold events back.
	request.Header.Set("Accept-Encoding", "identity")
	request.Header.Set(native.RequestHeader, native.Encoding)
	request.Header.Set(native.BacklogHeader, backlog)
	if since != (metrics.Position{}) {
		request.Header.Set(native.SinceHeader, native.FormatPosition(since))
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()

	// Some emitters send a wrong Content-Type or none, so only a web page is refused by it.
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	if response.StatusCode == http.StatusOK && mediaType != "text/html" {
		return into.ReadStream(response.Body)
	}
	defer time.AfterFunc(time.Second, cancel).Stop()
	return &responseError{response.StatusCode, wire.Excerpt(response.Body)}
}
