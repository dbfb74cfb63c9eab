package aggregate

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"github.com/fusebox/fusebox/stream"
)

var (
	errSilent     = errors.New("connected, but it has fallen silent")
	errNoCommands = errors.New("connected, but no command has run yet")
	errOnlyBroken = errors.New("connected, but none of its events can be read")
	errNeverSpoke = errors.New("connected, but nothing has arrived yet; hystrix-go sends nothing until a command has run")
	errClosed     = errors.New("the instance closed the stream")
	errNotAStream = errors.New("answered without any event; check that the URL is a Hystrix stream")
)

// Explain puts a connection's error in words for the person who has to fix it. No error is no words.
func Explain(err error) string {
	if err == nil {
		return ""
	}
	// This wrapper repeats the URL, user name included.
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	if response, ok := errors.AsType[*stream.ResponseError](err); ok {
		return response.Error() + map[int]string{
			http.StatusOK:           "; a login page or a wrong path does that",
			http.StatusUnauthorized: "; give its credentials in the URL, or under auth in the settings file",
			http.StatusForbidden:    "; check its credentials",
			http.StatusNotFound:     "; the path is usually /hystrix.stream, or /actuator/hystrix.stream for Spring Boot 2",
		}[response.Status]
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		return "no such host: " + lookup.Name
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "certificate error: " + certificate.Err.Error() + "; a private CA goes under auth.caFile in the settings file"
	}
	network, isNetwork := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return "connection refused: nothing is listening there"
	case isNetwork && network.Timeout():
		return "timed out: no answer from that address"
	case errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		return "the connection was cut off"
	}
	return strings.ReplaceAll(err.Error(), "\n", ": ")
}
