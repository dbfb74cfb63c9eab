package api

import (
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/fusebox/fusebox/cmd/internal/history"
)

// Transitions is the transitions route's reply.
type Transitions struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	More bool      `json:"more"`
	// Next is the cursor of the next page, or empty if there are no more.
	Next        string       `json:"next"`
	Transitions []Transition `json:"transitions"`
}

// Transition is a circuit that opened or closed on one instance.
type Transition struct {
	Time     time.Time `json:"time"`
	Command  string    `json:"command"`
	Instance string    `json:"instance"`
	Open     bool      `json:"open"`
	// Reason is empty unless history ended an opening whose closing it did not see.
	Reason string `json:"reason"`
}

func (s *Server) transitions(c echo.Context, cluster string) error {
	filter, err := s.transitionFilter(c, cluster)
	if err != nil {
		return err
	}
	found, more, err := s.History.Transitions(filter)
	if err != nil {
		return refuse(http.StatusInternalServerError, "history: %v", err)
	}
	reply := Transitions{From: filter.From, To: filter.To, More: more, Transitions: convert(found, func(t *history.Transition) Transition {
		return Transition{time.UnixMicro(t.Micros).UTC(), t.Command, t.Instance, t.Open, t.Reason.String()}
	})}
	if more {
		reply.Next = found[len(found)-1].String()
	}
	return c.JSON(http.StatusOK, reply)
}

func (s *Server) transitionFilter(c echo.Context, cluster string) (f history.Filter, err error) {
	const most = 100_000
	f = history.Filter{Cluster: cluster, Command: c.QueryParam("command"), Instance: c.QueryParam("instance")}
	f.From, f.To, err = s.timeRange(c, 24*time.Hour)
	if err != nil {
		return f, err
	}
	f.Open, err = flagParam(c, "open")
	if err != nil {
		return f, err
	}
	if c.QueryParam("cursor") != "" {
		cursor, ok := history.ParseCursor(c.QueryParam("cursor"))
		if !ok {
			return f, refuse(http.StatusBadRequest, `cursor: expected the "next" of an earlier reply`)
		}
		f.Before = &cursor
	}
	limit, err := limitParam(c, 1000)
	f.Limit = min(limit, most)
	return f, err
}

// flagParam reads true or false, and returns nil if the parameter is not there.
func flagParam(c echo.Context, name string) (*bool, error) {
	text := c.QueryParam(name)
	switch text {
	case "":
		return nil, nil
	case "true", "false":
		return new(text == "true"), nil
	}
	return nil, refuse(http.StatusBadRequest, "%s: expected true or false", name)
}
