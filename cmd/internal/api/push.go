package api

import (
	"errors"
	"io"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/fusebox/fusebox/cmd/internal/source"
	"github.com/fusebox/fusebox/internal/push"
	"github.com/fusebox/fusebox/internal/wire/native"
)

func (s *Server) push(c echo.Context) error {
	if s.Push == nil {
		return refuse(http.StatusForbidden, "pushing is off; start this program with --accept-push")
	}
	events, err := io.ReadAll(http.MaxBytesReader(c.Response(), c.Request().Body, s.MaxPushBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refuse(http.StatusRequestEntityTooLarge, "refused: the report is too large (limits.eventBytes is %d)", s.MaxPushBytes)
	}
	if err == nil {
		err = s.Push(c.Request().Context(), push.ParseReport(c.QueryString(), events))
	}
	behind, isBehind := errors.AsType[*native.CatchUpError](err)
	switch {
	case isBehind:
		c.Response().Header().Set(native.SinceHeader, native.FormatPosition(behind.Since))
		return refuse(http.StatusConflict, "%v", err)
	case c.Request().Context().Err() != nil:
		// The streams may have ended without these calls.
		return refuse(http.StatusServiceUnavailable, "this program is stopping")
	case errors.Is(err, source.ErrUnavailable):
		return refuse(http.StatusServiceUnavailable, "%v", err)
	case err != nil:
		return refuse(http.StatusBadRequest, "%v", err)
	}
	return c.NoContent(http.StatusNoContent)
}
