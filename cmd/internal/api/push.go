package api

import (
	"errors"
	"io"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/fusebox/fusebox/cmd/internal/source"
	"github.com/fusebox/fusebox/internal/push"
)

func (s *Server) push(c echo.Context) error {
	if s.Push == nil {
		return refuse(http.StatusForbidden, "pushing is off; start this program with --accept-push")
	}
	frame, err := io.ReadAll(http.MaxBytesReader(c.Response(), c.Request().Body, s.MaxPushBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refuse(http.StatusRequestEntityTooLarge, "refused: the snapshot is too large (limits.eventBytes is %d)", s.MaxPushBytes)
	}
	if err == nil {
		err = s.Push(c.Request().Context(), push.ParseReport(c.QueryString(), frame))
	}
	switch {
	case errors.Is(err, source.ErrUnavailable):
		return refuse(http.StatusServiceUnavailable, "%v", err)
	case err != nil:
		return refuse(http.StatusBadRequest, "%v", err)
	}
	return c.NoContent(http.StatusNoContent)
}
